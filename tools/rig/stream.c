// A stream for `chips.Stream`. Built with -DIOCTL this is its `ioctl`, and otherwise its `read`.
//
// The stream's data are the count of bytes read, the count that have come, and then those bytes.

#include <stdint.h>

enum { DATA = 3, TAKEN = 0, ARRIVED = 1, BYTES = 2, POLL = 3 };

#ifdef IOCTL
int ioctl(uint8_t **self, unsigned request, unsigned wanted) {
    uint8_t *data = self[DATA];
    return request != POLL ? -1 : data[TAKEN] < data[ARRIVED] ? wanted : 0;
}
#else
// Where a chip would block, this counts a byte that never came.
int read(uint8_t **self, uint8_t *buffer, unsigned size) {
    uint8_t *data = self[DATA];
    *buffer = data[BYTES + data[TAKEN]];
    data[TAKEN] += size;
    return size;
}
#endif
