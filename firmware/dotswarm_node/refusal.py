"""How a role says no."""


class RefusalError(Exception):
    """Ends a request; the node sends `args`, a status and a detail, in its REPLY."""
