"""From a user's numbers to integers that a board can multiply, and back."""
