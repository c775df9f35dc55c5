"""Fusion models: an encoder on each board, pooling, and a head on the host."""
