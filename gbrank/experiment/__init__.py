"""Experiments from configs: train, compare, tune and predict, with their run folders and reports."""
