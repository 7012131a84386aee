"""Checked input: labels, query ids, side data and gains."""
