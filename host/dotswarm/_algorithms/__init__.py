"""Regression, k-means, PageRank, LU and multi-task learning, built on coded products."""
