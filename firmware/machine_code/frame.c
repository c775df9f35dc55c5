// The small kernels on a frame's way in and out, for both instruction sets. kernels/portable.py
// defines them. Each is built into a file of its own, and may use no constant that needs a linker.

#include "call.h"

#define KERNEL(name)                                                                               \
    __attribute__((section(".text." #name)))                                                       \
    object name(object ****self, unsigned given, unsigned keywords, const object *arguments)
#define POINTER(n) ((void *)converter_of(self)(arguments[n], POINTER_TYPE))
#define INTEGER(n) ((intptr_t)arguments[n] >> 1)
#define SMALL(value) ((object)(value) << 1 | 1)

enum { REALLOCATOR_SLOT = 52 };  // From py/nativeglue.h, which belongs to .mpy 6.3.

static inline uint32_t load(const uint8_t *p) {
    return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24;
}

KERNEL(widen) {
    int32_t *out = (int32_t *)POINTER(0) + INTEGER(1);
    const uint8_t *p = POINTER(2);
    const uint8_t *end = p + INTEGER(3) * INTEGER(4);
    if (INTEGER(4) == 1) {
        for (; p != end; p++) {
            *out++ = (int8_t)*p;
        }
    }
    for (; p != end; p += 2) {
        *out++ = (int8_t)p[1] * 256 | p[0];
    }
    return SMALL_ZERO;
}

KERNEL(add_up) {
    const int32_t *p = POINTER(0);
    int32_t *sum = POINTER(1);
    for (int left = INTEGER(3); left; left--) {
        int32_t total = 0;
        for (const int32_t *end = p + INTEGER(2); p != end; p++) {
            total += *p;
        }
        *sum++ = total;
    }
    return SMALL_ZERO;
}

KERNEL(pack) {
    uint8_t *frame = POINTER(0), *out = frame + INTEGER(1);
    const uint8_t *p, *end = out + 4 * INTEGER(2);
    uint32_t changes = 0;  // Bit k is set if any value's bits k and k - 1 differ.
    for (p = out; p != end; p += 4) {
        changes |= load(p) ^ load(p) << 1;
    }
    unsigned bits = 8, held = 0;
    uint32_t mask = 0xFF, waiting = 0;
    for (changes >>= 8; changes; changes >>= 1) {
        bits++;
        mask = mask << 1 | 1;
    }
    out[-1] = bits;
    for (p = out; p != end; p += 4) {
        uint32_t value = load(p) & mask;
        *out++ = waiting | value << held;
        waiting = value >> (8 - held);
        for (held += bits - 8; held >= 8; held -= 8) {
            *out++ = waiting;
            waiting >>= 8;
        }
    }
    if (held) {
        *out++ = waiting;
    }
    return SMALL(out - frame);
}

// Takes a frame, the table of each byte's own CRC-32, where the checksum goes, and whether to write
// it there. Returns whether that checksum is right.
KERNEL(checksum) {
    uint8_t *p = POINTER(0);
    const uint32_t *table = POINTER(1);
    uint32_t crc = 0;
    for (uint8_t *end = p + (INTEGER(2) & -4); p != end; p += 4) {
        _Pragma("clang loop unroll(full)") for (int i = 0; i < 4; i++) {
            crc = table[(crc ^ p[i]) & 0xFF] ^ crc >> 8;
        }
    }
    for (uint8_t *end = p + (INTEGER(2) & 3); p != end; p++) {
        crc = table[(crc ^ *p) & 0xFF] ^ crc >> 8;
    }
    if (INTEGER(3)) {
        store(p, crc);
    }
    return SMALL(load(p) == crc);
}

// Frees a finished hash, its digest and the digest's bytes, as a native module's `m_free` does.
KERNEL(discard) {
    typedef void *(*reallocator)(void *, unsigned size, int may_move);
    reallocator reallocate = (reallocator)self[1][3][0][REALLOCATOR_SLOT];
    reallocate(POINTER(1), 0, 0);
    reallocate((void *)arguments[1], 0, 0);
    reallocate((void *)arguments[0], 0, 0);
    return SMALL_ZERO;
}
