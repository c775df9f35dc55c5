"""The kernels of pooling and of the encoder in viper.

Keys are read a byte at a time, since those in a frame are not aligned, and are compared as `uint`.
An offer's forms are written as numbers: 0 is ALL, 1 BITMAP and 2 LIST. The loops are `while`
loops, which compile to less code than `for`.
"""

import micropython


@micropython.viper
def offer(
    keys: ptr8,
    chosen: ptr8,
    out: ptr8,
    found: ptr32,
    at: int,
    room: int,
    first: int,
    last: int,
    width: int,
) -> object:
    """Write an OFFER's tail, as `portable_pooling.offer` does."""
    count = size = form = 0  # Until the keys are written, `size` is that of what precedes them.
    end = first
    while end < last:
        count += chosen[end >> 3] >> (end & 7) & 1
        next_size = end - first + 8 >> 3
        next_form = 1
        if count > end - first:
            next_size = next_form = 0
        elif count + count < next_size:
            next_size = count + count
            next_form = 2
        if next_size + count * width > room:
            break
        size = next_size
        form = next_form
        end += 1
    out = ptr8(int(out) + at)
    at = size
    while at:
        at -= 1
        out[at] = 0
    feature = first
    while feature < end:
        if chosen[feature >> 3] >> (feature & 7) & 1:
            if form == 1:
                index = feature - first
                out[index >> 3] = out[index >> 3] | 1 << (index & 7)
            elif form:
                out[at] = feature
                out[at + 1] = feature >> 8
                at += 2
            index = feature * width
            stop = size + width
            while size < stop:
                out[size] = keys[index]
                index += 1
                size += 1
        feature += 1
    found[0] = end
    found[1] = form
    found[2] = size
    return None


@micropython.viper
def overhear(
    keys: ptr8,
    tail: ptr8,
    unbeaten: ptr8,
    found: ptr32,
    size: int,
    first: int,
    end: int,
    form: int,
    width: int,
    wins_ties: int,
) -> object:
    """Compare an OFFER's keys with the board's, as `portable_pooling.overhear` does."""
    keys_at = checked = 0
    steps = end - first
    if form == 1:
        keys_at = steps + 7 >> 3
    elif form == 2:
        steps = 0
        while steps * (width + 2) < size:
            steps += 1
        keys_at = steps + steps
    elif form:
        size = -1
    elif steps * width == size:
        checked = 1
    highest = uint(0)
    # A first walk only checks the tail, so that a malformed one changes nothing.
    while keys_at <= size:
        at = keys_at
        step = 0
        while step < steps:
            feature = first + step
            if form == 2:
                feature = tail[step + step] | tail[step + step + 1] << 8
                if feature < first or feature >= end:
                    size = -1
            if form != 1 or tail[step >> 3] >> (step & 7) & 1:
                if checked:
                    theirs = own = 0
                    byte = width
                    while byte:
                        byte -= 1
                        theirs = theirs << 8 | tail[at + byte]
                        own = own << 8 | keys[feature * width + byte]
                    if uint(theirs) > highest:
                        highest = uint(theirs)
                    if uint(theirs) > uint(own) or (wins_ties and theirs == own):
                        byte = feature >> 3
                        unbeaten[byte] = unbeaten[byte] & (1 << (feature & 7) ^ 0xFF)
                at += width
            step += 1
        if checked or at != size:
            break
        checked = 1
    found[0] = checked
    found[1] = highest
    return None


@micropython.viper
def scan(
    keys: ptr8, chosen: ptr8, ones: ptr8, found: ptr32, features: int, width: int, shift: int
) -> object:
    """Count the chosen keys and find their extremes, as `portable_pooling.scan` does."""
    count = feature = 0
    highest = uint(0)
    lowest = uint(-1)
    while feature < features:
        rest = chosen[feature >> 3] >> (feature & 7)
        if rest & 1:
            key = 0
            byte = width
            while byte:
                byte -= 1
                key = key << 8 | keys[feature * width + byte]
            count += 1
            if uint(key) > highest:
                highest = uint(key)
            if uint(key) < lowest:
                lowest = uint(key)
            byte = feature >> 3
            ones[byte] = ones[byte] | (key >> shift & 1) << (feature & 7)
        elif not rest:
            feature |= 7  # Late in a round, most bytes of a set are 0.
        feature += 1
    found[0] = count
    found[1] = highest
    found[2] = lowest
    return None


@micropython.viper
def activate(
    arena: ptr8,
    sums: ptr32,
    vectors: ptr32,
    keys: ptr8,
    units_at: int,
    first: int,
    keys_at: int,
    units: int,
    top: int,
) -> object:
    """Add each unit's bias, shift and clip, as `portable_pooling.activate` does."""
    arena = ptr8(int(arena) + units_at)
    unit = 0
    while unit < units:
        bias = arena[0] | arena[1] << 8 | arena[2] << 16 | arena[3] << 24
        product = sums[unit]
        vectors[first] = product + bias  # Storing it leaves 32 bits, on a 64-bit port too.
        output = vectors[first]
        # The sum may have wrapped. Its true sign is the one that two of these three have.
        if (product & bias | (product | bias) & output) >> 31 or arena[4] > 31:
            output = 0
        output = int(uint(output) >> uint(arena[4]))
        if uint(output) > uint(top):
            output = top
        vectors[first] = output
        if keys_at >= 0:
            keys[keys_at + unit] = output
        arena = ptr8(int(arena) + 5)
        first += 1
        unit += 1
    return None
