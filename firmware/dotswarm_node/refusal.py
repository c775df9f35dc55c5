"""The exception with which a role refuses a request."""


class RefusalError(Exception):
    """Ends a request; the node sends `args`, a status and a detail, in its REPLY."""
