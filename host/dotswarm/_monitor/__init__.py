"""Seeing what a fleet does: traces, a live view, and publishing to a broker."""
