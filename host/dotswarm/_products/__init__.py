"""Coded products: placing a matrix on the boards, repairing it, and multiplying by it."""
