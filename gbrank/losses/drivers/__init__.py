"""The loops that run a loss over queries, pairs and noisy rankings."""
