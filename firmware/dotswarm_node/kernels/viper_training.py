"""The trainer's kernels in viper. Loads are unsigned, so signs are restored from 16-bit halves."""

import micropython


@micropython.viper
def perturb(vectors: ptr32, count: int, seed: int, noise: int) -> object:
    """Add seeded noise to a sample, as `portable_training.perturb` does."""
    for i in range(count):
        mixed = (seed + i & 0xFFFF) * 15797 & 0xFFFF
        mixed = (mixed ^ mixed >> 7) * 11477 & 0xFFFF
        value = (vectors[i] & 0xFFFF ^ 0x8000) - 0x8000
        value += (2 * (mixed >> 8) - 255) * noise + 128 >> 8
        if value > 2047:
            value = 2047
        elif value < -2047:
            value = -2047
        vectors[i] = value
    return None


@micropython.viper
def descend_biases(
    arena: ptr8,
    vectors: ptr32,
    deltas: ptr32,
    back: ptr32,
    units_at: int,
    outputs_at: int,
    units: int,
    top: int,
    exponent: int,
    shift: int,
) -> object:
    """Find a layer's deltas and update its biases, as `portable_training.descend_biases` does."""
    arena = ptr8(int(arena) + units_at)
    for unit in range(units):
        delta = 0
        output = vectors[outputs_at + unit]
        if output and output < top:
            delta = (back[unit] >> 16 & 0xFFFF ^ 0x8000) - 0x8000 << 16 | back[unit] & 0xFFFF
            delta = delta + (1 << exponent >> 1) >> exponent
            if delta > 16383:
                delta = 16383
            elif delta < -16383:
                delta = -16383
        deltas[unit] = delta
        if delta:
            # The bias's top byte is kept apart from the rest, so that the step cannot overflow.
            low = arena[0] | arena[1] << 8 | arena[2] << 16
            low -= (delta << 8) + (1 << shift >> 1) >> shift
            high = (arena[3] ^ 0x80) - 0x80 + (low >> 24)
            if high >= 32:
                high = 32
                low = 0
            elif high < -32:
                high = -32
                low = 0
            arena[0] = low
            arena[1] = low >> 8
            arena[2] = low >> 16
            arena[3] = high
        arena = ptr8(int(arena) + 5)
    return None


@micropython.viper
def descend(
    high: ptr8,
    vectors: ptr32,
    deltas: ptr32,
    back: ptr32,
    weights_at: int,
    low_at: int,
    inputs_at: int,
    inputs: int,
    units: int,
    shift: int,
) -> object:
    """Update one layer's weights, as `portable_training.descend` does."""
    low = ptr8(int(high) + low_at)
    high = ptr8(int(high) + weights_at)
    vectors = ptr32(int(vectors) + 4 * inputs_at)
    half = 1 << shift >> 1
    if inputs_at:
        for j in range(inputs):
            back[j] = 0
    for unit in range(units):
        delta = (deltas[unit] & 0xFFFF ^ 0x8000) - 0x8000
        if delta:
            for j in range(inputs):
                if inputs_at:
                    back[j] = back[j] + (high[j] - 128) * delta
                change = delta * ((vectors[j] & 0xFFFF ^ 0x8000) - 0x8000) + half >> shift
                weight = (high[j] << 8 | low[j]) - change
                if weight > 0xFFFF:
                    weight = 0xFFFF
                elif weight < 0x100:
                    weight = 0x100
                high[j] = weight >> 8
                low[j] = weight
        high = ptr8(int(high) + inputs)
        low = ptr8(int(low) + inputs)
    return None
