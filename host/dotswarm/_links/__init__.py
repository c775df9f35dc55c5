"""The host's real links, and the thread that drives the master on them."""
