"""Parses a frame's header and fixed fields, without the fleet's key or its list of boards."""

from typing import Any, NamedTuple

from dotswarm._core.master import KINDS
from dotswarm_protocol import frames, gradients, messages, slices, sparse
from dotswarm_protocol.kinds import Kind

JOB_REQUESTS = messages.RUN, sparse.RUN_SPARSE, gradients.DESCEND
JOB_RESULTS = messages.RESULT, slices.PARTIAL


class Header(NamedTuple):
    """A frame's addresses, run and fixed fields, without its tail."""

    kind: Kind
    source: int
    destination: int
    run: int
    fields: Any  # A named tuple.


def read_header(frame: bytes) -> Header | None:
    """Return a frame's header, or None if it is damaged. Its signature is not checked."""
    try:
        kind, source, destination, run, _, body = frames.parse(memoryview(frame))
        fields, _ = messages.unpack(kind, body)
    except frames.FrameError:
        return None
    return Header(KINDS[kind], source, destination, run, KINDS[kind].record._make(fields))
