"""The sparse kernel in viper."""

import micropython


@micropython.viper
def multiply(
    index: ptr16,
    out: ptr8,
    starts_at: int,
    columns_at: int,
    values_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    entries: int,
    columns: int,
    width: int,
) -> object:
    """Multiply sparse rows by the vector, as `portable_sparse.multiply` does."""
    arena = int(index)
    starts = ptr32(arena + starts_at)
    narrow = ptr8(arena + values_at)
    wide = ptr16(arena + values_at)
    vector = ptr16(arena + vector_at)
    index = ptr16(arena + columns_at)
    out = ptr8(int(out) + out_at)
    for row in range(rows):
        entry = starts[row] & 0xFFFFFFF
        end = starts[row + 1] & 0xFFFFFFF
        if end > entries:
            end = entries
        total = 0
        if width == 1:
            while entry < end:
                column = index[entry]
                if column < columns:
                    total += (narrow[entry] - 0x80) * (vector[column] - 0x8000)
                entry += 1
        else:
            while entry < end:
                column = index[entry]
                if column < columns:
                    total += (wide[entry] - 0x8000) * (vector[column] - 0x8000)
                entry += 1
        out[0] = total
        out[1] = total >> 8
        out[2] = total >> 16
        out[3] = total >> 24
        out = ptr8(int(out) + 4)
    return None
