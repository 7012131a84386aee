"""LightGBM as a host."""
