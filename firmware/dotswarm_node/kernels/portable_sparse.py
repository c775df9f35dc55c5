"""The sparse kernel in plain Python, which faster ones must match."""

import struct


def multiply(
    arena: memoryview,
    out: memoryview,
    starts_at: int,
    columns_at: int,
    values_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    entries: int,
    columns: int,
    width: int,
) -> None:
    """Write each row's product as int32. `dotswarm_protocol.sparse` has the layout.

    The indexes come from the shard unchecked, so an entry or a column out of range is skipped.
    """
    for row in range(rows):
        start, end = struct.unpack_from("<ii", arena, starts_at + 4 * row)
        total = 0
        for entry in range(start & 0xFFFFFFF, min(end & 0xFFFFFFF, entries)):
            (column,) = struct.unpack_from("<H", arena, columns_at + 2 * entry)
            if column < columns:
                value = struct.unpack_from(
                    "<B" if width == 1 else "<H", arena, values_at + width * entry
                )[0]
                factor = struct.unpack_from("<H", arena, vector_at + 2 * column)[0] - 0x8000
                total += (value - (1 << 8 * width - 1)) * factor
        struct.pack_into("<I", out, out_at + 4 * row, total & 0xFFFFFFFF)
