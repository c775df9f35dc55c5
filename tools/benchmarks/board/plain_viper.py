"""The baseline: `multiply` as a plain viper loop."""

import micropython


@micropython.viper
def multiply(
    a: ptr8,
    w: ptr32,
    out: ptr8,
    sums: ptr32,
    entries_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    columns: int,
    width: int,
    batch: int,
) -> object:
    """Multiply rows by vectors, as the firmware's kernel does, without unrolling."""
    entries = int(a) + entries_at
    vectors = int(w) + 4 * vector_at
    for vector in range(batch):
        w = ptr32(vectors + 4 * vector * columns)
        for row in range(rows):
            a = ptr8(entries + row * columns * width)
            total = 0 - (sums[vector] << (8 * width - 1))
            i = 0
            if width == 1:
                while i < columns:
                    total += a[i] * w[i]
                    i += 1
            else:
                while i < columns:
                    total += (ptr16(a)[i] ^ 0x8000) * w[i]
                    i += 1
            for i in range(4):
                out[out_at + i] = total >> 8 * i
            out_at += 4
    return None
