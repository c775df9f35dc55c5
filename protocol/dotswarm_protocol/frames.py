"""The frame that carries every message: a header, a body and a CRC-32."""

import struct
from binascii import crc32

VERSION = 1

# version, flags, kind, source, destination, run, boot
HEADER = "<BBBIIIH"
HEADER_BYTES = struct.calcsize(HEADER)
KIND_AT = 2
DESTINATION_AT = 7
CHECKSUM_BYTES = 4
TRAILER_BYTES = 16
# Every link carries this much: ESP-NOW's 250, less the fleet's tag and a trailer.
MIN_FRAME_BYTES = 230

FLAG_AUTHENTICATED = 1  # A trailer comes before the checksum.
FLAG_RELAYED = 2  # The frame is between a relay and a board beyond the gateway's reach.

# Addresses and ids keep to 30 bits: a larger integer costs a board an allocation.
ID_MASK = 0x3FFFFFFF
HOST = 0
EVERYONE = ID_MASK

MAX_NAME_BYTES = 32

# Any bytes followed by their own CRC-32 have this CRC-32. It keeps to 30 bits, so checking a frame
# against it costs a board no allocation.
_RESIDUE = 0x2144DF1C


class FrameError(ValueError):
    """The bytes are not a frame that this side can use."""


class VersionError(FrameError):
    """An intact frame of another protocol version, which is `args[0]`."""


def address_of(name: str) -> int:
    """Return the address of the board with this name; never HOST or EVERYONE."""
    return crc32(name.encode()) % (EVERYONE - 1) + 1


def is_newer(number: int, last: int) -> bool:
    """Say whether a job's or round's number, which wraps, follows `last`. All follow -1."""
    return last < 0 or 0 < (number - last) & ID_MASK <= ID_MASK // 2


def begin(frame: memoryview, kind: int, source: int, destination: int, run: int, boot: int) -> None:
    """Write the header at the start of `frame`."""
    struct.pack_into(HEADER, frame, 0, VERSION, 0, kind, source, destination, run, boot)


def seal(frame: memoryview, end: int) -> int:
    """Append the checksum of `frame[:end]`, and return the frame's length."""
    struct.pack_into("<I", frame, end, crc32(frame[:end]))
    return end + CHECKSUM_BYTES


def source_of(frame: "bytes | memoryview") -> "int | None":
    """Read a frame's source, for routing alone: nothing is checked."""
    return int.from_bytes(frame[3:7], "little") if len(frame) > HEADER_BYTES else None


def is_for_everyone(frame: "bytes | memoryview") -> bool:
    """Say whether a whole frame is addressed to all boards, without allocating."""
    return frame[7] & frame[8] & frame[9] == 0xFF and frame[10] == EVERYONE >> 24


def is_intact(frame: memoryview) -> bool:
    """Say whether a frame's checksum is right."""
    return len(frame) > CHECKSUM_BYTES and crc32(frame) == _RESIDUE


def parse(frame: memoryview) -> "tuple[int, int, int, int, int, memoryview]":
    """Check a frame, and return its kind, source, destination, run, boot and body.

    A trailer is skipped, not checked: `signing.Signer.check` does that.
    """
    if not is_intact(frame):
        raise FrameError("bad checksum")
    kind, source, destination, run, boot = read_header(frame)
    return kind, source, destination, run, boot, body_of(frame)


def read_header(frame: memoryview) -> "tuple[int, ...]":
    """Check an intact frame's header, and return its kind, source, destination, run and boot."""
    if frame[0] != VERSION:
        raise VersionError(frame[0])
    flags = frame[1]
    if len(frame) < HEADER_BYTES + CHECKSUM_BYTES + TRAILER_BYTES * (flags & FLAG_AUTHENTICATED):
        raise FrameError("short header")
    if flags > FLAG_AUTHENTICATED | FLAG_RELAYED:
        raise FrameError("unsupported flags")
    return struct.unpack_from("<BIIIH", frame, KIND_AT)


def body_of(frame: memoryview) -> memoryview:
    """Return the body of a frame that `read_header` has passed."""
    return frame[HEADER_BYTES : -CHECKSUM_BYTES - TRAILER_BYTES * (frame[1] & FLAG_AUTHENTICATED)]
