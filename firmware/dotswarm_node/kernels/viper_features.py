"""The kernels of a window's features, in viper. `portable_features` defines them.

Floats must lie on whole words. A load is unsigned on a 64-bit port, so `(word ^ sign) - sign`, with
bit 31 set in `sign`, restores its sign there, and changes nothing on a chip. The first three
arguments live in registers, so the busiest come first.
"""

import micropython


@micropython.viper
def find_extremes(arena: ptr32, out: ptr32, at: int, count: int) -> object:
    """Find the least and the greatest float, as `portable_features.find_extremes` does."""
    sign = 1
    sign <<= 31
    greatest = 0 - sign
    least = greatest ^ -1
    at >>= 2
    count += at
    while at < count:
        word = arena[at]
        key = word
        if word & sign:
            key = (word ^ sign) ^ -1
        if key <= least:
            least = key
            out[0] = word
        if key >= greatest:
            greatest = key
            out[1] = word
        at += 1
    return None


@micropython.viper
def to_fixed(
    arena: ptr32, values: ptr32, sums: ptr32, at: int, count: int, exponent: int, origin: int
) -> object:
    """Turn floats into whole numbers and sum them, as `portable_features.to_fixed` does."""
    upper = lower = squares = products = small_squares = i = 0
    arena = ptr32(int(arena) + at)
    exponent += 150
    while i < count:
        word = arena[i]
        shift = word >> 23 & 0xFF
        value = word & 0x7FFFFF
        if shift:
            value |= 0x800000
        else:
            shift = 1
        shift -= exponent
        if word >> 31:
            value = 0 - value
        if shift > 28:
            value = 0
        elif shift < -23:
            value >>= 24
        elif shift < 0:
            value >>= 0 - shift
        else:
            value <<= shift
        value = value - origin & 0x1FFFFFFF
        values[i] = value
        lower += value & 0x1FF
        value >>= 9
        upper += value
        word = value >> 10
        value &= 0x3FF
        squares += word * word
        products += word * value
        small_squares += value * value
        i += 1
    sums[0] = upper
    sums[1] = lower
    sums[2] = squares
    sums[3] = products
    sums[4] = small_squares
    return None


@micropython.viper
def taper(
    values: ptr32, points: ptr32, hann: ptr32, first: int, size: int, mean: int, part: int
) -> object:
    """Apply a Hann window to a segment, as `portable_features.taper` does."""
    step = 1
    while step * size < 256:
        step <<= 1
    angle = 0
    size += first
    while first < size:
        value = values[first] - mean
        weight = hann[angle]
        upper = weight >> 14
        cross = (value & 0x3FFF) * upper + 0x2000
        value >>= 14
        points[1] = 0
        points[part] = ((weight & 0x3FFF) * value + cross >> 14) + value * upper
        points = ptr32(int(points) + 8)
        if angle == 128:
            step = 0 - step
        angle += step
        first += 1
    return None


@micropython.viper
def transform(points: ptr32, hann: ptr32, size: int) -> object:
    """Do a radix-2 fast Fourier transform in place, as `portable_features.transform` does."""
    sign = 1
    sign <<= 31
    start = int(points)
    end = start + (size << 3)
    x = shift = 0
    while int(points) < end:
        y = points[0]
        x |= y ^ y << 1  # The top bit that differs from the one below it gives the magnitude.
        points = ptr32(int(points) + 4)
    x = x >> 2 & 0x3FFFFFFF
    y = size
    while x:
        x >>= 1
        if y >> 28:
            shift += 1
        else:
            y <<= 1
    points[0] = shift

    # Swap each point with the one whose index has its bits in reverse.
    at = other = 0
    while at < size:
        if at < other:
            points = ptr32(start + (at << 3))
            high = ptr32(start + (other << 3))
            k = 0
            while k < 2:
                x = points[k]
                points[k] = high[k]
                high[k] = x
                k += 1
        k = size >> 1
        while other & k:
            other ^= k
            k >>= 1
        other |= k
        at += 1

    half = 8  # The bytes between a butterfly's two points.
    step = 128
    while start + half < end:
        halve = int(half << shift >= end - start)
        angle = 0
        at = start
        while angle < 128:
            k = angle - 64
            if k < 0:
                k = 0 - k
            x = 0x10000000 - (hann[angle] << 1)
            y = 0x10000000 - (hann[k] << 1)
            cosine = x >> 14
            cosine_low = x & 0x3FFF
            sine = y >> 14
            sine_low = y & 0x3FFF
            points = ptr32(at)
            while int(points) < end:
                high = ptr32(int(points) + half)
                x = (high[0] ^ sign) - sign
                y = (high[1] ^ sign) - sign
                if angle & 63:
                    x_low = x & 0x3FFF
                    y_low = y & 0x3FFF
                    k = x >> 14
                    y >>= 14
                    x = k * cosine_low + x_low * cosine + y * sine_low + y_low * sine
                    x = (x + 0x2000 >> 14) + k * cosine + y * sine
                    y_low = y * cosine_low + y_low * cosine - k * sine_low - x_low * sine
                    y = (y_low + 0x2000 >> 14) + y * cosine - k * sine
                elif angle:  # A quarter turn needs no product.
                    k = x
                    x = y
                    y = 0 - k
                k = (points[0] ^ sign) - sign
                high[0] = k - x >> halve
                points[0] = k + x >> halve
                k = (points[1] ^ sign) - sign
                high[1] = k - y >> halve
                points[1] = k + y >> halve
                points = ptr32(int(high) + half)
            at += 8
            angle += step
        half <<= 1
        step >>= 1
    return None


@micropython.viper
def add_powers(points: ptr32, sums: ptr32, size: int, bands: int, keep: int) -> object:
    """Add up a transform's squares by band, as `portable_features.add_powers` does."""
    sign = 1
    sign <<= 31
    end = size << 1
    at = 2
    position = 0  # How far the frequency is into its band, in parts of `size`.
    while at <= size:
        high = low = 0  # An exact sum, in two limbs of 30 bits.
        while position < size:
            # Both parts of a frequency and of its mirror image. The top frequency has no image.
            i = at
            while True:
                lower = points[i] & 0x7FFF
                upper = (points[i] ^ sign) - sign >> 15
                cross = upper * lower
                low += ((cross & 0x3FFF) << 16) + lower * lower
                high += (low >> 30 & 3) + (cross >> 14) + upper * upper
                low &= 0x3FFFFFFF
                i += 1
                if i & 1 == 0:
                    if i > size:
                        break
                    i = end - at
            at += 2
            position += bands << 1
        position -= size
        exponent = points[end] << 1
        total = sums[0] * keep
        before = sums[1] * keep
        while high or low >> 23 or exponent < before:
            i = 1
            if high:
                i = 7
            low = (high << 30 - i & 0x3FFFFFFF) | low >> i
            high >>= i
            exponent += i
        while before < exponent:
            total >>= 1
            before += 1
        sums[0] = total + low
        sums[1] = exponent
        sums = ptr32(int(sums) + 8)
    return None


@micropython.viper
def to_decibels(
    sums: ptr32, arena: ptr32, at: int, bands: int, scale: int, exponent: int
) -> object:
    """Write each band's level as a float32, as `portable_features.to_decibels` does."""
    for band in range(bands):
        value = sums[2 * band]
        power = sums[2 * band + 1] + exponent + 28
        while value and value < 0x20000000:
            value <<= 1
            power -= 1
        cross = (value >> 14) * (scale & 0x3FFF) + (value & 0x3FFF) * (scale >> 14)
        value = (cross + 0x2000 >> 14) + (value >> 14) * (scale >> 14)
        while value and power < -29:
            value >>= 1
            power += 1
        if value == 0:
            power = -29
        if power <= 0:
            value += 1 << 0 - power
        while value >> 29:
            value >>= 1
            power += 1
        while value < 0x10000000:
            value <<= 1
            power -= 1
        power += 28
        for _ in range(18):
            cross = (value >> 14) * (value & 0x3FFF)
            value = (cross + 0x1000 >> 13) + (value >> 14) * (value >> 14)
            power += power + (value >> 29)
            value >>= value >> 29
        # The upper and the lower 14 bits of 10 log10(2) × 2^28.
        cross = (power >> 14) * 12362 + (power & 0x3FFF) * 49320
        value = (cross + 0x2000 >> 14) + (power >> 14) * 49320 - (120 << 18)
        power = 137  # The float's exponent, below its sign.
        if value < 0:
            value = 0 - value
            power += 256
        if value:
            while value < 0x10000000:
                value <<= 1
                power -= 1
            value = power << 23 | value >> 5 & 0x7FFFFF
        arena[(at >> 2) + band] = value
    return None


@micropython.viper
def standardize(
    arena: ptr32, inputs: ptr32, features_at: int, scales_at: int, count: int
) -> object:
    """Scale features into an encoder's inputs, as `portable_features.standardize` does."""
    i = 0
    while i < count:
        # The feature, its centre and its steps take turns, so that one piece of code splits them.
        word = arena[(features_at >> 2) + i]
        difference = unit = power = value = turn = 0
        while True:
            power = word >> 23 & 0xFF
            value = (word & 0x7FFFFF) << 4
            if power:
                value |= 0x8000000
            else:
                power = 1
            if turn == 2:
                break
            if (word >> 31 ^ turn) & 1:
                value = 0 - value
            if power > unit:  # Leave the one with the smaller exponent in `value`.
                word = value
                value = difference
                difference = word
                word = power
                power = unit
                unit = word
            if unit - power < 28:
                difference += value >> unit - power
            word = arena[(scales_at >> 2) + turn]
            turn += 1
        size = difference
        if size < 0:
            size = 0 - size
        shift = 279 - power - unit
        while size and size < 0x10000000:
            size <<= 1
            shift += 1
        word = (size >> 14) * (value & 0x3FFF) + (size & 0x3FFF) * (value >> 14)
        size = (word + 0x2000 >> 14) + (size >> 14) * (value >> 14)
        if shift > 29:
            size = 0
        elif shift > 0:
            size >>= shift
        size = size + 1 >> 1
        if size > 2047:
            size = 2047
        if difference < 0:
            size = 0 - size
        inputs[i] = size
        scales_at += 8
        i += 1
    return None
