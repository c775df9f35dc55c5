// `multiply` for the ESP32-C3 and C6.
//
// A product costs a multiply and an add, so all that can be saved is loads. A tile of rows by
// vectors keeps its sums in registers, and uses each loaded value several times. Four rows by one
// vector take 3.25 instructions a product, and three by four 2.58; four by four does not fit the
// registers.

#include "call.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")

enum { STRIDE = 8, MOST = 4 };

struct tile {
    const uint8_t *row[MOST];
    const int32_t *vector[MOST];
    uint32_t total[MOST][MOST];
};

// The last three arguments of these functions are constants, so each use is code of its own.
INLINE void add_columns(struct tile *t, int count, int rows, int vectors, int width) {
    UNROLLED for (int i = 0; i < count; i++) {
        int32_t entry[MOST];
        UNROLLED for (int r = 0; r < rows; r++) {
            entry[r] = width == 1 ? t->row[r][i] : ((const int16_t *)t->row[r])[i];
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            int32_t factor = t->vector[v][i];
            UNROLLED for (int r = 0; r < rows; r++) {
                t->total[v][r] += entry[r] * factor;
                // Or the compiler would gather products first, and run out of registers.
                __asm__ volatile("" : "+r"(t->total[v][r]));
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        t->row[r] += count * width;
        __asm__("" : "+r"(t->row[r]));
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        t->vector[v] += count;
        __asm__("" : "+r"(t->vector[v]));
    }
}

// Do as many whole tiles as there are from `row` on, and return the first row that is left.
INLINE int do_tiles(const struct call *c, int row, int first, int rows, int vectors, int width) {
    for (; row + rows <= c->rows; row += rows) {
        struct tile t;
        UNROLLED for (int r = 0; r < rows; r++) {
            t.row[r] = c->entries + (row + r) * c->columns * width;
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            t.vector[v] = c->vectors + (first + v) * c->columns;
            UNROLLED for (int r = 0; r < rows; r++) {
                t.total[v][r] = width == 1 ? -128 * c->sums[first + v] : 0;
            }
        }
        const int32_t *end = t.vector[0] + (c->columns & -STRIDE);
        while (t.vector[0] != end) {
            add_columns(&t, STRIDE, rows, vectors, width);
        }
        for (end += c->columns & (STRIDE - 1); t.vector[0] != end;) {
            add_columns(&t, 1, rows, vectors, width);
        }
        UNROLLED for (int v = 0; v < vectors; v++) {
            uint8_t *out = c->out + 4 * ((first + v) * c->rows + row);
            UNROLLED for (int r = 0; r < rows; r++) {
                store(out + 4 * r, t.total[v][r]);
            }
        }
    }
    return row;
}

INLINE void do_batch(const struct call *c, int width) {
    int row = 0;
    for (int first = 0; first < c->batch; first++) {
        if (first % MOST == 0) {
            row = first + MOST <= c->batch ? do_tiles(c, 0, first, 3, MOST, width) : 0;
        }
        do_tiles(c, do_tiles(c, row, first, 4, 1, width), first, 1, 1, width);
    }
}

object multiply(object ****self, unsigned count, unsigned keywords, const object *arguments) {
    struct call c = read_call(self, arguments);
    __asm__("" : : "r"(&c) : "memory");  // It stays on the stack, which spares registers.
    if (c.width == 1) {
        do_batch(&c, 1);
    } else {
        do_batch(&c, 2);
    }
    return SMALL_ZERO;
}
