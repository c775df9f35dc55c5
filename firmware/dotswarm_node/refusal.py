"""The exception with which a role refuses a request."""


class RefusalError(Exception):
    """A request is refused. `args` is a status and a detail, which the node puts in its REPLY."""
