"""All of the updating code that stays in RAM between updates. Keep it small."""

from hashlib import sha256

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler


def handler(status: bytes, expected: bytes, state: str) -> "Handler":
    """Return the handler of UPDATE. A tail whose SHA-256 is `expected` restarts it into `state`."""

    def serve(fields: "tuple[int, ...]", tail: memoryview) -> bytes:
        # Comparing the tags themselves would show, by its time, how much of a guess is right.
        if sha256(tail).digest() == expected:
            restart(state)
        return status

    return serve


def restart(state: str) -> None:
    """Restart the board, and leave the launcher a word that says what to do."""
    import machine

    with open("dotswarm_update/state", "w") as file:
        file.write(state)
    machine.reset()
