"""Flashes boards, and runs the broker and the other programs that a fleet needs."""
