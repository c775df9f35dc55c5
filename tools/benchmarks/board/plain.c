// The baseline: `multiply` as a plain loop, for the compiler to make what it can of.

#include "call.h"

object multiply(object ****self, unsigned count, unsigned keywords, const object *arguments) {
    struct call c = read_call(self, arguments);
    for (int v = 0; v < c.batch; v++) {
        const int32_t *vector = c.vectors + v * c.columns;
        for (int r = 0; r < c.rows; r++) {
            uint32_t total = 0;
            if (c.width == 1) {
                const uint8_t *row = c.entries + r * c.columns;
                total -= 128 * c.sums[v];
                for (int i = 0; i < c.columns; i++) {
                    total += row[i] * vector[i];
                }
            } else {
                const int16_t *row = (const int16_t *)c.entries + r * c.columns;
                for (int i = 0; i < c.columns; i++) {
                    total += row[i] * vector[i];
                }
            }
            store(c.out + 4 * (v * c.rows + r), total);
        }
    }
    return SMALL_ZERO;
}
