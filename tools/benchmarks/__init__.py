"""The project's targets, as counts and ratios. Each module prints its figures, and fails on a miss.

docs/performance.md holds the current figures.
"""
