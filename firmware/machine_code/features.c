// The kernels of the sensors role, for both instruction sets. kernels/portable_features.py and
// portable_floats.py define them. They share one function, whose first argument says which to run.

#include "call.h"

#define INLINE static inline __attribute__((always_inline))

enum { FIND_EXTREMES, TO_FIXED, TAPER, TRANSFORM, ADD_POWERS, TO_DECIBELS, STANDARDIZE };
enum { QUANTIZE = STANDARDIZE + 1, PACK, SPREAD };
enum { MAX_INPUT = 2047 };
enum { BLOCK = 32, ORDER_STEP = 80, SPARSE = 64, MOST_SPARSE = 4, LARGEST_SPARSE = 8 };

// Xtensa loads a constant of over 12 bits from a pool before the function, whose entry must come
// first here. So each is made from a small one that is hidden from the compiler.
INLINE int32_t hidden(int32_t value) {
    __asm__("" : "+r"(value));
    return value;
}

INLINE int32_t bit(int position) { return hidden(1) << position; }

INLINE int32_t lowest(int32_t value, int bits) { return value & hidden(bit(bits) - 1); }

INLINE int32_t magnitude(int32_t value) { return value < 0 ? -value : value; }

// The two terms of x × a / 2^28, from halves whose products fit 32 bits.
INLINE int32_t upper(int32_t x, int32_t a) { return (x >> 14) * (a >> 14); }

INLINE int32_t cross(int32_t x, int32_t a) {
    return (x >> 14) * lowest(a, 14) + lowest(x, 14) * (a >> 14);
}

INLINE int32_t joined(int32_t uppers, int32_t crosses) {
    return uppers + ((crosses + bit(13)) >> 14);
}

INLINE int32_t product(int32_t x, int32_t a) { return joined(upper(x, a), cross(x, a)); }

// A float32's magnitude is mantissa × 2^(power - 150).
INLINE int power_of(int32_t word) { return hidden(word >> 23 & 0xFF) ?: 1; }

INLINE int32_t mantissa_of(int32_t word) {
    return lowest(word, 23) | (hidden(word >> 23 & 0xFF) ? bit(23) : 0);
}

// Floats are ordered as these keys are. The key of a key is its float again.
INLINE int32_t key_of(int32_t word) { return word ^ (uint32_t)(word >> 31) >> 1; }

INLINE void find_extremes(const int32_t *floats, int32_t *out, int count) {
    int32_t least = key_of(*floats), greatest = least;
    while (count--) {
        int32_t key = key_of(*floats++);
        least = key < least ? key : least;
        greatest = key > greatest ? key : greatest;
    }
    out[0] = key_of(least);
    out[1] = key_of(greatest);
}

INLINE void to_fixed(const int32_t *floats, int32_t *values, int32_t *sums, int count,
                     int exponent, uint32_t origin) {
    int32_t uppers = 0, lowers = 0, squares = 0, products = 0, small_squares = 0;
    while (count--) {
        int32_t word = *floats++;
        int shift = power_of(word) - 150 - exponent;
        int32_t value = word < 0 ? -mantissa_of(word) : mantissa_of(word);
        if (shift < 0) {
            value >>= shift < -24 ? 24 : -shift;
        } else {
            value = (uint32_t)value << (shift > 29 ? 29 : shift);
        }
        *values++ = value = lowest(value - origin, 29);
        int32_t high = value >> 19, middle = value >> 9 & 0x3FF;
        uppers += value >> 9;
        lowers += value & 0x1FF;
        squares += high * high;
        products += high * middle;
        small_squares += middle * middle;
    }
    sums[0] = uppers;
    sums[1] = lowers;
    sums[2] = squares;
    sums[3] = products;
    sums[4] = small_squares;
}

INLINE void taper(const int32_t *values, int32_t *points, const int32_t *hann, int size,
                  int32_t mean, int part) {
    for (int angle = -128, step = 256 / size; angle < 128; angle += step, points += 2) {
        int32_t value = *values++ - mean, weight = hann[128 - magnitude(angle)];
        points[1] = 0;
        points[part] = product(value, weight);
    }
}

INLINE void transform(int32_t *points, const int32_t *hann, int size) {
    int32_t *end = points + 2 * size, largest = 0, shift = 0;
    for (int32_t *part = points; part < end; part++) {
        largest |= *part ^ *part >> 31;
    }
    while (largest >> shift >= bit(29) / size) {
        shift++;
    }
    *end = shift;

    // Swap each point with the one whose index has its bits in reverse.
    for (int at = 0, other = 0; at < size; at++) {
        if (at < other) {
            int32_t *a = points + 2 * at, *b = points + 2 * other;
            int32_t x = a[0], y = a[1];
            a[0] = b[0];
            a[1] = b[1];
            b[0] = x;
            b[1] = y;
        }
        int carry = size >> 1;
        for (; other & carry; carry >>= 1) {
            other ^= carry;
        }
        other |= carry;
    }

    for (int half = 2, step = 128; half <= size; half *= 2, step >>= 1) {
        int32_t *first = points, halve = half << shift > size;
        for (int angle = 0; angle < 128; angle += step, first += 2) {
            int32_t cosine = bit(28) - 2 * hann[angle];
            int32_t sine = bit(28) - 2 * hann[magnitude(angle - 64)];
            for (int32_t *low = first; low < end; low += 2 * half) {
                int32_t *high = low + half, x = high[0], y = high[1];
                if (angle) {
                    int32_t real = joined(upper(x, cosine) + upper(y, sine),
                                          cross(x, cosine) + cross(y, sine));
                    y = joined(upper(y, cosine) - upper(x, sine),
                               cross(y, cosine) - cross(x, sine));
                    x = real;
                }
                int32_t a = low[0], b = low[1];
                low[0] = (a + x) >> halve;
                low[1] = (b + y) >> halve;
                high[0] = (a - x) >> halve;
                high[1] = (b - y) >> halve;
            }
        }
    }
}

INLINE void add_powers(const int32_t *points, int32_t *sums, int size, int bands, int keep) {
    // `position` is how far a frequency is into its band, in parts of `size`.
    for (int at = 2, position = 0; at <= size; position -= size, sums += 2) {
        uint32_t high = 0, low = 0;  // An exact sum, in two limbs of 30 bits.
        for (; position < size; position += 2 * bands, at += 2) {
            // The four numbers of a frequency and its mirror image. The highest is its own.
            for (int i = at < size ? 4 : 2; i--;) {
                int32_t value = points[(i & 2 ? 2 * size - at : at) + (i & 1)];
                int32_t top = value >> 15, rest = lowest(value, 15);
                low += (lowest(top * rest, 14) << 16) + rest * rest;
                high += (low >> 30) + (top * rest >> 14) + top * top;
                low = lowest(low, 30);
            }
        }
        int32_t exponent = 2 * points[2 * size], total = sums[0] * keep, before = sums[1] * keep;
        for (; high || low >= (uint32_t)bit(23) || exponent < before; exponent++, high >>= 1) {
            low = lowest(high << 29, 30) | low >> 1;
        }
        sums[0] = (exponent - before < 31 ? total >> (exponent - before) : 0) + low;
        sums[1] = exponent;
    }
}

// Shifts a value up until it reaches bit `top`, and keeps value × 2^power the same.
INLINE int32_t normalized(int32_t value, int top, int *power) {
    for (; value > 0 && value < bit(top); value <<= 1) {
        --*power;
    }
    return value;
}

INLINE void to_decibels(const int32_t *sums, int32_t *levels, int bands, int32_t scale,
                        int exponent) {
    // 10 log10(2) in units of 2^-28, from three pieces of up to 10 bits.
    int32_t per_doubling = hidden(hidden(hidden(770) << 10) | 652) << 10 | 74;
    for (; bands--; sums += 2) {
        int power = sums[1] + exponent + 28;
        int32_t value = product(normalized(sums[0], 29, &power), scale);
        if (!value || power < -29) {
            value = power > -60 ? value >> ((-29 - power) & 31) : 0;
            power = -29;
        }
        value = normalized(value + (power > 0 ? 0 : hidden(1) << -power), 30, &power) >> 2;
        power += 30;
        for (int i = 0; i < 18; i++) {  // Each squaring gives one more bit of the logarithm.
            value = product(value, value);
            power += power + (value >> 29);
            value >>= value >> 29;
        }
        int32_t level = product(power, per_doubling) - hidden(hidden(120) << 18);
        power = level < 0 ? 256 + 137 : 137;  // The float's sign and exponent.
        value = normalized(magnitude(level), 28, &power);
        *levels++ = level ? (uint32_t)power << 23 | lowest(value >> 5, 23) : 0;
    }
}

// Returns a float's signed mantissa, with 4 more bits, as if its power were `unit`.
INLINE int32_t aligned(int32_t word, int unit) {
    int32_t value = mantissa_of(word) << 4, shift = unit - power_of(word);
    return shift < 28 ? (word < 0 ? -value : value) >> shift : 0;
}

INLINE void standardize(const int32_t *features, const int32_t *scales, int32_t *inputs,
                        int count) {
    for (; count--; features++, scales += 2) {
        int unit = power_of(*features);
        unit = unit > power_of(*scales) ? unit : power_of(*scales);
        int32_t difference = aligned(*features, unit) + aligned(*scales ^ bit(31), unit);
        int32_t size = magnitude(difference), steps = mantissa_of(scales[1]) << 4;
        int shift = 279 - power_of(scales[1]) - unit;
        for (; size && size < bit(28); size <<= 1) {
            shift++;
        }
        size = shift > 29 ? 0 : product(size, steps);
        size = ((size >> (shift > 0 ? shift & 31 : 0)) + 1) >> 1;
        size = size < MAX_INPUT ? size : MAX_INPUT;
        *inputs++ = difference < 0 ? -size : size;
    }
}

// `n` has the count, the grid's multiplier and exponent, and the place and room for misses.
INLINE int quantize(const int32_t *source, int32_t *wholes, uint8_t *out, const intptr_t *n) {
    int apart = 0;
    for (int32_t i = 0, whole = 0; i < n[0]; i++) {
        int32_t word = source[i], fraction = mantissa_of(word), shift = power_of(word) - 149 - n[2];
        int32_t twice = shift >= 0 ? fraction << (shift > 4 ? 4 : shift)
                                   : fraction >> (shift < -24 ? 24 : -shift);
        int32_t size = (twice + n[1]) / (2 * n[1]);
        if (power_of(word) < 254 && (shift <= 4 || !fraction) &&
            (n[1] == 1 || size * n[1] <= bit(24))) {
            whole = word < 0 ? -size : size;
        } else if (apart++ < n[4]) {
            store(out + n[3] + 8 * apart - 8, i);
            store(out + n[3] + 8 * apart - 4, word);
        }
        wholes[i] = whole;
    }
    return apart;
}

INLINE uint32_t folded(const int32_t *wholes, int i, int order) {
    int32_t last = wholes[i - (i > 0)], second = wholes[i > 1 ? i - 2 : 0];
    int32_t difference = wholes[i] - order * last + (order >> 1) * second;
    return (uint32_t)difference << 1 ^ difference >> 31;
}

// The unary parts come after all the low bits, so the first pass only measures those.
INLINE int pack(const int32_t *wholes, volatile uint8_t *out, int count, int at) {
    uint32_t position = 0;  // Of the next unary bit.
    for (int writing = 0; writing < 2; writing++) {
        int low_at = at + ((count + BLOCK - 1) >> 5);
        for (int first = 0; first < count; first += BLOCK) {
            int length = count - first < BLOCK ? count - first : BLOCK;
            int bits = 0, best = 0, used = 0, kind = 0;
            while (1 << bits < length) {
                bits++;
            }
            uint32_t least = -1, mean = 0;
            for (int order = 0; order < 3; order++) {
                uint32_t high = 0, low = 0, cost = 0;  // The sum is 32 × high + low.
                for (int i = 0; i < length; i++) {
                    uint32_t value = folded(wholes, first + i, order);
                    high += value >> 5;
                    low += value & 31;
                    cost += value > LARGEST_SPARSE ? MOST_SPARSE + 1 : value > 0;
                }
                if (4 * high + (low >> 3) < least) {
                    least = 4 * high + (low >> 3);
                    mean = (high << (5 - bits)) + (low >> bits);
                    best = order;
                    used = cost;
                }
            }
            while (mean >> kind > 1) {
                kind++;
            }
            int is_sparse = used <= MOST_SPARSE, plane_bytes = (length + 7) >> 3;
            out[at + (first >> 5)] = ORDER_STEP * best + (is_sparse ? SPARSE + used : kind);
            for (int i = 0, next = low_at; writing && i < length; i++) {
                uint32_t value = folded(wholes, first + i, best);
                if (is_sparse) {
                    if (value) {
                        out[next++] = i << 3 | (value - 1);
                    }
                    continue;
                }
                for (int plane = 0; plane < kind; plane++, value >>= 1) {
                    volatile uint8_t *byte = out + low_at + plane * plane_bytes + (i >> 3);
                    *byte = (i & 7 ? *byte : 0) | (value & 1) << (i & 7);
                }
                do {
                    volatile uint8_t *byte = out + (position >> 3);
                    *byte = (position & 7 ? *byte : 0) | !value << (position & 7);
                    position++;
                } while (value--);
            }
            low_at += is_sparse ? used : kind * plane_bytes;
        }
        position = writing ? position : 8 * low_at;
    }
    return (position + 7) >> 3;
}

// `n` has the block's place and stride, the rows' place, the samples, the channels, the bytes from
// row to row, and the values' form.
INLINE void spread(uint8_t *arena, const intptr_t *n) {
    for (int channel = 0, form = n[6]; channel < n[4]; channel++) {
        const uint8_t *source = arena + n[0] + (channel << (1 + (form >> 1)));
        int32_t *target = (int32_t *)(arena + n[2] + channel * n[5]);
        for (int count = n[3]; count--; source += n[1]) {
            if (form == 2) {
                *target++ = *(const int32_t *)source;
                continue;
            }
            int32_t value = source[form] | (int8_t)source[1 - form] * 256;
            int power = value < 0 ? 256 + 127 : 127;  // The float's sign and exponent.
            value = normalized(magnitude(value), 15, &power);
            *target++ = value ? (uint32_t)power << 23 | lowest(value << 8, 23) : 0;
        }
    }
}

object run(object ****self, unsigned count, unsigned keywords, const object *arguments) {
    // Each argument becomes a small integer's value, or the address of a buffer.
    intptr_t a[9];
    for (unsigned i = 0; i < count; i++) {
        object given = arguments[i];
        a[i] = given & 1 ? (intptr_t)given >> 1 : converter_of(self)(given, POINTER_TYPE);
    }
    int32_t *first = (int32_t *)a[1], *second = (int32_t *)a[2];
    if (a[0] == FIND_EXTREMES) {
        find_extremes(first + (a[3] >> 2), second, a[4]);
    } else if (a[0] == TO_FIXED) {
        to_fixed(first + (a[4] >> 2), second, (int32_t *)a[3], a[5], a[6], a[7]);
    } else if (a[0] == TAPER) {
        taper(first + a[4], second, (int32_t *)a[3], a[5], a[6], a[7]);
    } else if (a[0] == TRANSFORM) {
        transform(first, second, a[3]);
    } else if (a[0] == ADD_POWERS) {
        add_powers(first, second, a[3], a[4], a[5]);
    } else if (a[0] == TO_DECIBELS) {
        to_decibels(first, second + (a[3] >> 2), a[4], a[5], a[6]);
    } else if (a[0] == QUANTIZE) {
        return 2 * quantize(first, second, (uint8_t *)a[3], a + 4) + SMALL_ZERO;
    } else if (a[0] == PACK) {
        return 2 * pack(first, (uint8_t *)second, a[3], a[4]) + SMALL_ZERO;
    } else if (a[0] == SPREAD) {
        spread((uint8_t *)first, a + 2);
    } else {
        standardize(first + (a[3] >> 2), first + (a[4] >> 2), second, a[5]);
    }
    return SMALL_ZERO;
}
