// How MicroPython calls a viper function, and the arguments of `multiply` (kernels/portable.py).

#include <stdint.h>

typedef uintptr_t object;
typedef uintptr_t (*converter)(object, unsigned type);

enum { POINTER_TYPE = 4, CONVERTER_SLOT = 3, SMALL_ZERO = 1 };

struct call {
    const uint8_t *entries;
    const int32_t *vectors, *sums;
    uint8_t *out;
    int rows, columns, width, batch;
};

// The way from a function to the runtime's table is part of the .mpy format (version 6.3):
// function, its module's context, the module's constants, and the first of those.
static inline converter converter_of(object ****self) {
    return (converter)self[1][3][0][CONVERTER_SLOT];
}

static inline struct call read_call(object ****self, const object *arguments) {
    converter convert = converter_of(self);
    const intptr_t *small = (const intptr_t *)arguments;  // A small integer is 2n + 1.
    return (struct call){
        .entries = (uint8_t *)convert(arguments[0], POINTER_TYPE) + (small[4] >> 1),
        .vectors = (int32_t *)convert(arguments[1], POINTER_TYPE) + (small[5] >> 1),
        .out = (uint8_t *)convert(arguments[2], POINTER_TYPE) + (small[6] >> 1),
        .sums = (int32_t *)convert(arguments[3], POINTER_TYPE),
        .rows = small[7] >> 1,
        .columns = small[8] >> 1,
        .width = small[9] >> 1,
        .batch = small[10] >> 1,
    };
}

// A frame's values are not aligned.
static inline void store(volatile uint8_t *out, uint32_t value) {
    out[0] = value;
    out[1] = value >> 8;
    out[2] = value >> 16;
    out[3] = value >> 24;
}
