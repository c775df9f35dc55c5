"""A board's ways to the host. Each module has an `open_link(settings, address)`."""
