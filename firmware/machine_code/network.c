// The kernel of the network role, for both instruction sets. kernels/portable_network.py defines it,
// and dotswarm_protocol/networks.py describes an operation.
//
// Nothing here checks a bound: roles/network.py has done so. No address that is written depends on
// a tensor's values or on the constants, and the only ones that are read back from memory lie in
// the scratch, which that role keeps apart from the output.

#include "call.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")

enum { CONVOLVE, DENSE, ACCUMULATE, DEPTHWISE, MAXIMUM, AVERAGE, MEAN, ADD, LOOKUP, SOFTMAX, QUANTIZE };
enum { GROUP = 4 };  // Output channels whose weights are interleaved.

// The pixels that are computed at once. RV32 has the registers for 4 × 4 sums. Xtensa has 16, and
// sums one channel at a time on its MAC16 unit.
#ifdef __riscv
enum { TILE = 4 };
#else
enum { TILE = 1 };
#endif

struct operation {
    uint32_t kind, cost, load_at, load_bytes, source, second, target, constants, scratch;
    uint32_t in_rows, in_columns, in_channels, out_rows, out_columns, out_channels;
    uint32_t first_channel, channels, repeats, channels_before;
    uint32_t size_y, size_x, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x;
    uint32_t fill, zero, low, high;
};

struct scale {
    int32_t bias, multiplier, shift, fraction;
};

// An output's zero point, and its limits less that.
struct range {
    int32_t zero, low, high;
};

// Hides a value from the compiler, which then neither folds it nor moves work across this point.
INLINE int32_t hidden(int32_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

#define HIDE(pointer) __asm__ volatile("" : "+r"(pointer))

// Xtensa would load a constant of over 12 bits from a pool before the function, whose entry must
// come first.
INLINE int32_t constant(int32_t value) {
#ifdef __riscv
    return value;
#else
    return hidden(hidden(hidden(value >> 22) << 11 | (value >> 11 & 2047)) << 11) | (value & 2047);
#endif
}

#ifndef __riscv
INLINE uint32_t low_half(uint32_t word) {
    __asm__("extui %0, %1, 0, 16" : "=r"(word) : "r"(word));
    return word;
}
#endif

// Returns the upper word of x × y. Xtensa chips have an instruction for that, but none of qemu's
// processors does, and so it could not be checked.
INLINE uint32_t upper(uint32_t x, uint32_t y) {
#ifdef __riscv
    return (uint64_t)x * y >> 32;
#else
    uint32_t middle = (x >> 16) * low_half(y) + (low_half(x) * low_half(y) >> 16);
    uint32_t rest = low_half(x) * (y >> 16) + low_half(middle);
    return (x >> 16) * (y >> 16) + (middle >> 16) + (rest >> 16);
#endif
}

// Returns x × y / 2^31, with halves rounded up.
INLINE int32_t product(int32_t x, int32_t y) {
#ifdef __riscv
    int64_t whole = (int64_t)x * y;
    return 2 * (int32_t)(whole >> 32) + ((((uint32_t)whole >> 30) + 1) >> 1);
#else
    int32_t middle = (x >> 16) * low_half(y) + (low_half(x) * low_half(y) >> 16);
    int32_t rest = low_half(x) * (y >> 16) + low_half(middle);
    return 2 * ((x >> 16) * (y >> 16) + (middle >> 16)) + (((rest >> 14) + 1) >> 1);
#endif
}

// The same for a y that is not negative, which RV32 does in four instructions.
INLINE int32_t scaled(int32_t x, int32_t y) {
#ifdef __riscv
    int64_t whole = x * (int64_t)(2 * (uint32_t)y);
    return (int32_t)(whole >> 32) + ((uint32_t)whole >> 31);
#else
    return product(x, y);
#endif
}

// Returns x / 2^bits, with halves rounded away from zero. `bits` is from 1 to 32.
INLINE int32_t halved(int32_t x, int bits) { return (((x + (x >> 31)) >> (bits - 1)) + 1) >> 1; }

INLINE int32_t limited(int32_t value, struct range range) {
    value = value < range.low ? range.low : value;
    return (value > range.high ? range.high : value) + range.zero;
}

INLINE int32_t requantized(int32_t sum, int32_t multiplier, int32_t shift, struct range range) {
    if (__builtin_expect(shift < 0, 1)) {
        return limited(halved(scaled(sum, multiplier), -shift), range);
    }
    return limited(scaled((uint32_t)sum << shift, multiplier), range);
}

// A dense layer rounds only once, and has 32 more bits of multiplier.
INLINE int32_t requantized_once(int32_t sum, const struct scale *scale, struct range range) {
    uint32_t size = sum < 0 ? -sum : sum, extra = upper(size, scale->fraction);
    uint32_t low = size * scale->multiplier + extra;
    uint32_t high = upper(size, scale->multiplier) + (low < extra);
    int shift = scale->shift + 2;
    uint32_t halves = shift <= 0 ? high >> -shift : high << (shift - 1) << 1 | low >> (32 - shift);
    size = (halves + 1) >> 1;
    return limited(sum < 0 ? -size : size, range);
}

// Notes where each tap of a pixel's window reads, TILE words apart. A tap on padding reads `padding`.
INLINE void find_taps(const struct operation *op, const int8_t *source, uint32_t y, uint32_t x,
                      const int8_t **taps, const int8_t *padding) {
    uint32_t row = y * op->stride_y - op->padding_y, left = x * op->stride_x - op->padding_x;
    uint32_t columns = op->in_columns, depth = op->in_channels;
    uint32_t size = op->size_x, dilation = op->dilation_x, step = dilation * depth;
    ROLLED for (uint32_t i = op->size_y; i; i--, row += op->dilation_y) {
        const int8_t *from = source + (row * columns + left) * depth, **end = taps + size * TILE;
        uint32_t column = left, width = row < op->in_rows ? columns : 0;
        ROLLED do {
            *taps = column < width ? from : padding;
            column += dilation, from += step, taps += TILE;
        } while (taps != end);
    }
}

// Copies a pixel's window. On RV32 each four bytes go TILE words apart, and on Xtensa each byte
// becomes half a word.
INLINE void gather(const struct operation *op, const int8_t *source, uint32_t y, uint32_t x,
                   int8_t *patch, const int8_t *padding) {
    uint32_t row = y * op->stride_y - op->padding_y, left = x * op->stride_x - op->padding_x;
    uint32_t columns = op->in_columns, depth = op->in_channels;
    ROLLED for (uint32_t i = op->size_y; i; i--, row += op->dilation_y) {
        uint32_t column = left, width = row < op->in_rows ? columns : 0;
        ROLLED for (uint32_t j = op->size_x; j; j--, column += op->dilation_x) {
            const int8_t *from = source + (row * columns + column) * depth;
            int step = 1;
            if (column >= width) {
                from = padding, step = 0;
            }
#ifdef __riscv
            if (depth & 3) {
                ROLLED for (uint32_t left = depth; left; left--, from += step) {
                    *patch++ = *from;
                    patch += (uintptr_t)patch & 3 ? 0 : 4 * (TILE - 1);
                }
                continue;
            }
            int8_t *end = patch + TILE * depth;
            ROLLED do {
                *(int32_t *)patch = *(const int32_t *)from;
                patch += 4 * TILE, from += 4 * step;
            } while (patch != end);
#else
            int8_t *end = patch + 2 * depth;
            ROLLED do {
                *(int16_t *)patch = *from;
                patch += 2, from += step;
            } while (patch != end);
#endif
        }
    }
}

// Adds the products of a patch's first pixels and a group's weights, which end at `end`.
INLINE void convolve(int32_t sums[GROUP][TILE], int pixels, const struct scale *scales,
                     const int8_t *patch, const int8_t *weights, const int8_t *end) {
#ifdef __riscv
    int32_t own[GROUP][TILE];
    UNROLLED for (int c = 0; c < GROUP; c++) {
        UNROLLED for (int p = 0; p < pixels; p++) { own[c][p] = scales[c].bias; }
    }
    ROLLED do {
        UNROLLED for (int k = 0; k < 4; k++) {
            int32_t values[TILE];
            UNROLLED for (int p = 0; p < pixels; p++) { values[p] = patch[4 * p + k]; }
            UNROLLED for (int c = 0; c < GROUP; c++) {
                int32_t weight = weights[4 * c + k];
                UNROLLED for (int p = 0; p < pixels; p++) {
                    own[c][p] = hidden(own[c][p] + values[p] * weight);
                }
            }
        }
        patch += 4 * TILE, weights += 4 * GROUP;
        HIDE(patch);
        HIDE(weights);
    } while (weights != end);
    UNROLLED for (int c = 0; c < GROUP; c++) {
        UNROLLED for (int p = 0; p < pixels; p++) { sums[c][p] = own[c][p]; }
    }
#else
    // A mask leaves two weights in the upper bytes of a word's halves, where they keep their sign.
    // The sum is then 256 times too large, for which the accumulator's 40 bits have room.
    int32_t mask = constant(0xFF00FF00);
    uint32_t words = (end - weights) / (4 * GROUP);
    ROLLED for (int c = 0; c < GROUP; c++) {
        const int8_t *values = patch - 4, *own = weights + 4 * c;
        uint32_t even, odd;
        __asm__ volatile(
            "movi %0, 0\n wsr %0, acclo\n wsr %0, acchi\n ldinc m0, %2\n"
            // The first instruction of a loop must lie within one word.
            "j 1f\n .balign 4\n .byte 0\n"
            "1: loopnez %4, 2f\n"
            "l32i %0, %3, 0\n addi %3, %3, 16\n"
            "and %1, %0, %5\n slli %0, %0, 8\n and %0, %0, %5\n"
            "mula.da.ll.ldinc m1, %2, m0, %0\n mula.da.hl m0, %1\n"
            "mula.da.lh.ldinc m0, %2, m1, %0\n mula.da.hh m1, %1\n"
            "2: rsr %0, acclo\n rsr %1, acchi\n"
            : "=&r"(even), "=&r"(odd), "+&r"(values), "+&r"(own)
            : "r"(words), "r"(mask)
            : "memory");
        sums[c][0] = scales[c].bias + (even >> 8 | odd << 24);
    }
#endif
}

// Adds the products of each tap's GROUP channels, from `channel` on, and their weights.
INLINE void filter(int32_t sums[GROUP][TILE], uint32_t channel, const struct scale *scales,
                   const int8_t *const *taps, const int8_t *weights, const int8_t *end) {
    int32_t own[GROUP][TILE];
    UNROLLED for (int c = 0; c < GROUP; c++) {
        UNROLLED for (int p = 0; p < TILE; p++) { own[c][p] = scales[c].bias; }
    }
    ROLLED do {
        int32_t factors[GROUP];
        UNROLLED for (int c = 0; c < GROUP; c++) { factors[c] = weights[c]; }
        UNROLLED for (int p = 0; p < TILE; p++) {
            const int8_t *values = taps[p] + channel;
            UNROLLED for (int c = 0; c < GROUP; c++) {
                own[c][p] = hidden(own[c][p] + values[c] * factors[c]);
            }
        }
        taps += TILE, weights += GROUP;
        HIDE(taps);
        HIDE(weights);
    } while (weights != end);
    UNROLLED for (int c = 0; c < GROUP; c++) {
        UNROLLED for (int p = 0; p < TILE; p++) { sums[c][p] = own[c][p]; }
    }
}

// Writes the outputs of some channels, for a tile's first pixels, which lie `step` bytes apart.
INLINE void finish(int32_t sums[GROUP][TILE], int channels, int pixels, const struct scale *scales,
                   int8_t *out, uint32_t step, struct range range, int is_dense) {
    const int32_t *sum = sums[0];
    const struct scale *end = scales + channels;
    // The usual case is unrolled. Its shift leaves room to add the zero point before the last bit.
    if (TILE > 1 && pixels == TILE && !is_dense) {
        struct range whole = {0, range.low + range.zero, range.high + range.zero};
        int32_t rounding = 2 * range.zero + 1;
        ROLLED while (scales->shift < -1) {
            int32_t multiplier = scales->multiplier, bits = ~scales->shift;
            int8_t *to = out++;
            UNROLLED for (int p = 0; p < TILE; p++, to += step) {
                int32_t x = scaled(sum[p], multiplier);
                *to = limited((((x + (x >> 31)) >> bits) + rounding) >> 1, whole);
            }
            sum += TILE;
            if (++scales == end) {
                return;
            }
        }
    }
    ROLLED do {
        int8_t *to = out++;
        ROLLED for (int p = 0; p < (TILE > 1 ? pixels : 1); p++, to += step) {
            *to = is_dense ? requantized_once(sum[p], scales, range)
                           : requantized(sum[p], scales->multiplier, scales->shift, range);
        }
        sum += TILE;
    } while (++scales != end);
}

INLINE void weigh(const struct operation *op, int8_t *space, uint32_t first, uint32_t count,
                  struct range range) {
    const int8_t *source = space + op->source;
    int8_t *scratch = space + op->scratch;
    uint32_t padded = (op->channels + GROUP - 1) & -GROUP, taps = op->size_y * op->size_x;
    uint32_t y = first / op->out_columns, x = first - y * op->out_columns;
    int32_t fill = op->fill & 255;
    fill = hidden(fill | fill << 8);
    fill |= fill << 16;
    uint32_t group_bytes = GROUP * ((taps * op->in_channels + 3) & -4);
    int32_t *padding = &fill;
    if (op->kind == DEPTHWISE) {
        group_bytes = GROUP * taps, source += op->first_channel;
        padding = (int32_t *)scratch + 4 * taps;
        ROLLED for (uint32_t i = 0; i < padded / 4; i++) { padding[i] = hidden(fill); }
    }
    int8_t *out = space + op->target + first * op->out_channels + op->first_channel;
    while (count) {
        // A convolution's last pixels go one at a time. A depthwise one sums a whole tile anyway.
        int pixels = count >= TILE ? TILE : op->kind == DEPTHWISE ? count : 1;
        ROLLED for (int p = 0; p < (op->kind == DEPTHWISE ? TILE : pixels); p++) {
            if (op->kind == DEPTHWISE) {
                find_taps(op, source, y, x, (const int8_t **)scratch + p, (int8_t *)padding);
            } else {
                gather(op, source, y, x, scratch + 4 * p, (int8_t *)padding);
            }
            if (++x == op->out_columns) {
                x = 0, y++;
            }
        }
        struct scale *scales = (struct scale *)(space + op->constants);
        const int8_t *weights = (const int8_t *)(scales + padded);
        ROLLED for (uint32_t c = 0; c < op->channels; c += GROUP, scales += GROUP) {
            int32_t sums[GROUP][TILE];
            const int8_t *end = weights + group_bytes;
            if (op->kind == DEPTHWISE) {
                filter(sums, c, scales, (const int8_t **)scratch, weights, end);
            } else if (pixels == TILE) {
                convolve(sums, TILE, scales, scratch, weights, end);
            } else {
                convolve(sums, 1, scales, scratch, weights, end);
            }
            weights = end;
            if (op->kind == ACCUMULATE) {
                UNROLLED for (int i = 0; i < GROUP; i++) { scales[i].bias = sums[i][0]; }
            } else {
                uint32_t left = op->channels - c;
                finish(sums, left < GROUP ? left : GROUP, pixels, scales, out + c, op->out_channels,
                       range, op->kind == DENSE);
            }
        }
        count -= pixels, out += pixels * op->out_channels;
    }
}

// Returns one channel of a pixel of MAXIMUM, AVERAGE or MEAN.
INLINE int32_t reduced(const struct operation *op, const int8_t *space, uint32_t y, uint32_t x,
                       uint32_t channel, struct range range) {
    uint32_t row = y * op->stride_y - op->padding_y, left = x * op->stride_x - op->padding_x;
    uint32_t columns = op->in_columns, depth = op->in_channels, count = 0;
    int32_t sum = 0, most = -128;
    ROLLED for (uint32_t i = channel < depth ? op->size_y : 0; i; i--, row++) {
        const int8_t *from = space + op->source + (row * columns + left) * depth + channel;
        uint32_t width = row < op->in_rows ? columns : 0, column = left, end = left + op->size_x;
        ROLLED do {
            if (column < width) {
                sum += *from, most = *from > most ? *from : most, count++;
            }
            from += depth;
        } while (++column != end);
    }
    if (!count) {
        return op->fill;
    }
    if (op->kind == MEAN) {
        const struct scale *scale = (const struct scale *)(space + op->constants);
        return requantized(sum + scale->bias, scale->multiplier, scale->shift, range);
    }
    if (op->kind == AVERAGE) {
        uint32_t size = ((sum < 0 ? -sum : sum) + count / 2) / count;
        most = sum < 0 ? -size : size;
    }
    return limited(most, range);
}

INLINE void reduce(const struct operation *op, int8_t *space, uint32_t first, uint32_t count,
                   struct range range) {
    int8_t *out = space + op->target + first * op->out_channels;
    ROLLED for (uint32_t pixel = first; pixel < first + count; pixel++) {
        uint32_t y = pixel / op->out_columns, x = pixel - y * op->out_columns;
        ROLLED for (uint32_t c = 0; c < op->out_channels; c++) {
            uint32_t channel = c < op->channels_before ? -1 : (c - op->channels_before) / op->repeats;
            *out++ = reduced(op, space, y, x, channel, range);
        }
    }
}

INLINE void softmax(const int8_t *in, int8_t *out, uint32_t length, const int32_t *exponentials,
                    struct range range) {
    int32_t most = -128;
    uint32_t sum = 0;
    ROLLED for (uint32_t i = 0; i < length; i++) { most = in[i] > most ? in[i] : most; }
    ROLLED for (uint32_t i = 0; i < length; i++) { sum += halved(exponentials[most - in[i]], 12); }
    int bits = 12 + 23;
    ROLLED for (sum += !sum; (int32_t)sum > 0; sum = hidden(2 * sum)) { bits--; }
    int32_t half = sum >> 1, one = constant(1 << 29);
    int32_t inverse = constant(1515870810) + product(half, constant(-1010580540));
    ROLLED for (int i = hidden(3); i; i--) {
        inverse += 4 * product(inverse, one - product(half, inverse));
    }
    inverse = 2 * inverse < 0 ? constant(INT32_MAX) : 2 * inverse;
    ROLLED for (uint32_t i = 0; i < length; i++) {
        int32_t share = product(inverse, exponentials[(most - in[i]) & 255]);
        out[i] = limited(bits > 32 ? 0 : halved(share, bits), range);
    }
}

// The arguments are the arena, the operation, where its workspace starts, and a range of pixels.
object run(object ****self, unsigned given, unsigned keywords, const object *arguments) {
    converter convert = converter_of(self);
    int8_t *space = (int8_t *)convert(arguments[0], POINTER_TYPE) + (arguments[2] >> 1);
    const struct operation *op = (const struct operation *)convert(arguments[1], POINTER_TYPE);
    uint32_t first = arguments[3] >> 1, count = arguments[4] >> 1, length = op->out_channels;
    int32_t zero = (int8_t)op->zero;
    struct range range = {zero, (int8_t)op->low - zero, (int8_t)op->high - zero};
    if (op->kind <= DEPTHWISE) {
        weigh(op, space, first, count, range);
        return SMALL_ZERO;
    }
    if (op->kind <= MEAN) {
        reduce(op, space, first, count, range);
        return SMALL_ZERO;
    }
    const int8_t *in = space + op->source + first * length, *table = space + op->constants;
    int8_t *out = space + op->target + first * length, *end = out + count * length;
    if (op->kind == ADD) {
        const int8_t *second = space + op->second + first * length;
        struct scale scale = *(const struct scale *)table;
        const int32_t *terms = (const int32_t *)(table + sizeof scale) + 128;
        ROLLED while (out != end) {
            int32_t sum = terms[*in++] + terms[256 + *second++];
            *out++ = requantized(sum, scale.multiplier, scale.shift, range);
        }
    } else if (op->kind == LOOKUP) {
        ROLLED while (out != end) { *out++ = table[*in++ + 128]; }
    } else if (op->kind == QUANTIZE) {
        const int32_t *floats = (const int32_t *)(space + op->source), *least = (int32_t *)table;
        const uint16_t *numbers = (const uint16_t *)(least + 256) + first * length;
        ROLLED for (; out != end; numbers++) {
            int32_t word = floats[*numbers < op->in_rows ? *numbers : 0], value = 0;
            int32_t key = word ^ (uint32_t)(word >> 31) >> 1;
            ROLLED for (int bit = hidden(128); bit; bit >>= 1) {
                value += key >= least[value + bit] ? bit : 0;
            }
            *out++ = value - 128;
        }
    } else {
        ROLLED for (; out != end; in += length, out += length) {
            softmax(in, out, length, (const int32_t *)table, range);
        }
    }
    return SMALL_ZERO;
}
