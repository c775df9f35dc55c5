"""Vectorized Rice coding of integers in blocks, in the format of `dotswarm_protocol.rice`."""

import numpy as np

from dotswarm._numeric.arrays import Array, Ints, Mask
from dotswarm_protocol import rice, varints
from dotswarm_protocol.floats import DamageError
from dotswarm_protocol.rice import BLOCK, ORDER_STEP, SPARSE

_PLANE_BYTES = BLOCK // 8
_PART = 1 << 16  # Values at a time, so that the work stays in the processor's cache.


def pack(wholes: Ints) -> bytes:
    """Rice-code integers, choosing an order of differences for each block. They wrap at 64 bits."""
    return b"".join(pack_in_parts(wholes))


def pack_in_parts(wholes: Ints) -> list[bytes]:
    """Return what `pack` does in parts, for a caller that joins them with more in one copy."""
    modes, lows, unary = [], [], []
    odd = np.zeros(0, bool)  # The bits that have not yet filled a byte.
    for at in range(0, len(wholes), _PART):
        context = wholes[[max(at - 2, 0), max(at - 1, 0)]]
        mode, low, highs = _pack_part(
            np.concatenate([context, wholes[at : at + _PART]], dtype=np.int64)
        )
        ends = np.cumsum(highs + 1, dtype=np.int64)
        bits = np.zeros(ends[-1] + 1 if len(ends) else 1, bool)
        bits[ends] = True
        modes.append(mode.tobytes())
        lows.append(low.tobytes())
        bits = np.concatenate([odd, bits[1:]])
        bits, odd = np.split(bits, [len(bits) & ~7])
        unary.append(np.packbits(bits, bitorder="little").tobytes())
    head = varints.varint(varints.fold(int(wholes[0])))
    return [head, *modes, *lows, *unary, np.packbits(odd, bitorder="little").tobytes()]


def unpack(data: memoryview, count: int) -> Ints:
    """Decode `count` integers from what `pack` returned, or raise DamageError."""
    first, at = rice.read_varint(data, 0)
    blocks = -(-count // BLOCK)
    # Checked before anything is allocated: a byte can stand for one block at most.
    if not count or at + blocks > len(data) or first >> 64:
        raise DamageError("cut short")
    stream = np.frombuffer(data, np.uint8, offset=at)
    orders, kinds = np.divmod(stream[:blocks].astype(np.int64), ORDER_STEP)
    is_rice, starts, widths = _low_bits_layout(kinds, count)
    lows, real = stream[blocks : blocks + starts[-1]], _unpadded(count) & is_rice[:, None]
    ends = np.flatnonzero(
        np.unpackbits(stream[blocks + starts[-1] :], bitorder="little").view(bool)
    )
    if len(lows) < starts[-1] or len(ends) != np.count_nonzero(real) or orders.max() > 2:
        raise DamageError("cut short")

    folded = np.zeros((blocks, BLOCK), np.uint64)
    highs = folded.view(np.int64).ravel()[: len(ends)] if is_rice.all() else np.empty_like(ends)
    highs[:1] = ends[:1] + 1
    np.subtract(ends[1:], ends[:-1], out=highs[1:])
    highs -= 1
    if not is_rice.all():
        folded[real] = highs
    folded <<= (kinds * is_rice).astype(np.uint64)[:, None]
    octets = folded.astype("<u8", copy=False).view(np.uint8).reshape(blocks, BLOCK, 8)
    lows = np.append(lows, np.zeros(_PLANE_BYTES, np.uint8))
    for kind in np.unique(kinds[is_rice & (kinds > 0)]).tolist():
        (rows,) = np.nonzero(kinds == kind)
        planes = lows[_plane_indices(starts[rows], widths[rows], kind)].swapaxes(0, 1)
        for low in range(0, kind, 8):
            # Eight bits are shifted at a time, each within its own byte.
            byte = sum(
                np.unpackbits(plane.ravel(), bitorder="little").view(np.uint64) << np.uint64(n)
                for n, plane in enumerate(planes[low : low + 8])
            )
            octets[rows, :, low >> 3] |= np.asarray(byte).view(np.uint8).reshape(-1, BLOCK)
    folded = octets.reshape(blocks, -1).view("<u8")
    for index in range(int((kinds - SPARSE).max(initial=0))):
        (rows,) = np.nonzero(kinds > SPARSE + index)
        entries = lows[starts[rows] + index]
        folded[rows, entries >> 3] = (entries & 7) + 1
    signs = -(octets[..., 0] & 1).view(np.int8)
    folded >>= 1
    residuals = folded.view(np.int64)
    residuals ^= signs
    return _integrate(residuals, orders, rice.unfold(first))[:count]


def _pack_part(wholes: Ints) -> tuple[Array, Array, Array]:
    """Rice-code a run of integers; return the blocks' mode bytes, low bits and unary high parts.

    The first two numbers are only the context for the differences.
    """
    count, slopes = len(wholes) - 2, np.diff(wholes)
    choices = np.zeros((3, count + -count % BLOCK), np.int64)
    for order, differences in enumerate((wholes[2:], slopes[1:], np.diff(slopes))):
        choices[order, :count] = differences
    options = (choices << 1 ^ choices >> 63).view(np.uint64).reshape(3, -1, BLOCK)
    if options.max() >> 57:  # A block's sum could pass 64 bits, so it is taken in floats.
        sums = (options >> 1).view(np.int64) @ np.ones(BLOCK)
    else:
        sums = options.sum(axis=2) / 2
    orders, real = sums.argmin(axis=0), _unpadded(count)
    folded = options[orders, np.arange(len(orders))]
    means = 2 * sums.min(axis=0) / real.sum(axis=1)
    kinds = np.clip(np.frexp(means)[1] - 1, 0, SPARSE - 1).astype(np.int64)
    (small,) = np.nonzero(kinds == 0)
    used = np.count_nonzero(folded[small], axis=1)
    fits = (used <= rice.MOST_SPARSE) & (folded[small].max(axis=1) <= rice.LARGEST_SPARSE)
    kinds[small[fits]] = SPARSE + used[fits]

    is_rice, starts, widths = _low_bits_layout(kinds, count)
    lows = np.zeros(starts[-1] + _PLANE_BYTES, np.uint8)
    for kind in np.unique(kinds[is_rice & (kinds > 0)]).tolist():
        (rows,) = np.nonzero(kinds == kind)
        octets = folded[rows].astype("<u8", copy=False).view(np.uint8).reshape(-1, BLOCK, 8)
        octets = np.ascontiguousarray(octets[..., : -(-kind // 8)].transpose(2, 0, 1))
        planes = [
            np.packbits(octets[n >> 3] & 1 << (n & 7), bitorder="little") for n in range(kind)
        ]
        stacked = np.array(planes).reshape(kind, -1, _PLANE_BYTES).swapaxes(0, 1)
        # A short last block's planes overlap, each ending in zeros that the next overwrites.
        lows[_plane_indices(starts[rows], widths[rows], kind)] = stacked
    rows, indices = np.nonzero(folded[~is_rice])
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    lows[starts[:-1][~is_rice][rows] + ranks] = (
        indices << 3 | folded[~is_rice][rows, indices].astype(int) - 1
    )
    highs = (folded >> kinds.astype(np.uint64)[:, None])[real & is_rice[:, None]]
    return (ORDER_STEP * orders + kinds).astype(np.uint8), lows[: starts[-1]], highs.view(np.int64)


def _unpadded(count: int) -> Mask:
    """Return a mask of blocks × BLOCK that is false for the last block's padding."""
    real = np.ones((-(-count // BLOCK), BLOCK), bool)
    real.ravel()[count:] = False
    return real


def _low_bits_layout(kinds: Ints, count: int) -> tuple[Mask, Ints, Ints]:
    """Return a mask of the Rice-coded blocks, the offsets of their low bits, and bytes per plane.

    A plane holds one bit of every number in a block.
    """
    widths = np.full(len(kinds), _PLANE_BYTES)
    widths[-1] = (count - 1) % BLOCK // 8 + 1
    sizes = np.where(kinds < SPARSE, kinds * widths, kinds - SPARSE)
    return kinds < SPARSE, np.concatenate([[0], np.cumsum(sizes)]), widths


def _plane_indices(starts: Ints, widths: Ints, kind: int) -> Ints:
    """Return the byte indices of the low bits of blocks whose Rice parameter is `kind`."""
    planes = starts[:, None] + widths[:, None] * np.arange(kind)
    indices: Ints = planes[..., None] + np.arange(_PLANE_BYTES)
    return indices


def _integrate(residuals: Ints, orders: Ints, first: int) -> Ints:
    """Rebuild integers from each block's differences of the given order, in place."""
    slopes, absolute = residuals, orders == 0
    slopes[absolute, 1:] = np.diff(residuals[absolute], axis=1)
    slopes[orders == 2] = np.cumsum(residuals[orders == 2], axis=1)
    slopes[orders == 2] += _carried(slopes[:, -1], orders != 2, 0)[orders == 2, None]
    values = np.cumsum(slopes, axis=1, out=slopes)
    values += (_carried(values[:, -1], absolute, first) * ~absolute)[:, None]
    return values.ravel()


def _carried(gains: Ints, restarts: Mask, first: int) -> Ints:
    """Return the running sum of `gains` before each block, begun anew at each of `restarts`."""
    totals = np.cumsum(np.concatenate([np.array([0, first], np.int64), gains]))
    since = np.maximum.accumulate(
        np.concatenate([[0], np.where(restarts, np.arange(len(gains)) + 1, 0)])
    )
    carried: Ints = (totals[1:] - totals[since])[:-1]
    return carried
