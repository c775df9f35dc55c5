"""Comparisons of codes, and the four papers' experiments."""
