"""Ranking data: its container, readers, folds and generators."""
