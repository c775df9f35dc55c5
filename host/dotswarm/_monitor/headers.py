"""What can be told of any frame, by someone who is not party to it."""

from importlib import import_module
from typing import NamedTuple

from dotswarm_protocol import frames, messages

_KINDS = {
    "messages": "DISCOVER HELLO GOODBYE CLAIM REPLY KEEP RELEASE ALLOCATE WRITE COMMIT READ "
    "VECTOR RUN RESULT STOP",
    "encoders": "ENCODE TRAIN GRADIENT",
    "faults": "STRAGGLE",
    "gradients": "DESCEND",
    "mixing": "SHUFFLE MIX SETTLE",
    "offers": "VALUES POOL BLOCK OFFER POLL",
    "sensing": "PROBE SENSE SAMPLES WINDOW",
    "slices": "PARTIAL",
    "sparse": "ENTRIES RUN_SPARSE",
    "storing": "OPEN APPEND ATTACH",
}
KIND_NAMES: dict[int, str] = {
    getattr(import_module(f"dotswarm_protocol.{module}"), name): name
    for module, names in _KINDS.items()
    for name in names.split()
}
REQUESTS = "RUN", "RUN_SPARSE", "DESCEND"  # Their first field is a job,
RESULTS = "RESULT", "PARTIAL"  # and so is theirs.


class Header(NamedTuple):
    kind: str
    source: int
    destination: int
    run: int
    fields: tuple[int, ...]


def read_header(frame: bytes) -> Header | None:
    """Return None for a damaged frame. A signature is not checked."""
    try:
        kind, source, destination, run, _, body = frames.parse(memoryview(frame))
        fields, _ = messages.unpack(kind, body)
    except frames.FrameError:
        return None
    return Header(KIND_NAMES[kind], source, destination, run, fields)
