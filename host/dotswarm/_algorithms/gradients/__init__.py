"""Gradient coding, as in Section 6 of Coded Linear Transform."""
