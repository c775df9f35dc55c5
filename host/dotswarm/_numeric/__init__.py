"""Converts a user's numbers to integers that a board can multiply, and the results back."""
