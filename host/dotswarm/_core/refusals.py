"""The wording of a board's refusals, as phrases that complete "Board 3 ..." in an error."""

from dotswarm_protocol import messages

_REASONS = {
    messages.MALFORMED: "could not read a request",
    messages.UNSUPPORTED: "lacks the role for this work",
    messages.REBOOTED: "restarted and lost its data",
    messages.NOT_CLAIMED: "was taken over by another program",
    messages.NO_MEMORY: "ran out of memory",
    messages.NO_SHARD: "no longer holds its rows",
    messages.NO_VALUES: "no longer holds its values",
    messages.BUSY: "is in use by another program",
    messages.NO_FLASH: "has no room in its flash",
    messages.DAMAGED: "received damaged rows",
}


def reason(status: int) -> str:
    """Return what a board did, given the status of its refusal."""
    return _REASONS.get(status, f"refused with status {status}")
