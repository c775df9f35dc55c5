// The serial line's `read` (kernels/portable_line.py), for both instruction sets.
//
// Each byte needs a poll and a read. As Python calls, those take over 1,000 instructions, so this
// calls the stream's own C functions, which it finds as any native module would.

#include "call.h"

// From py/nativeglue.h and py/stream.h. Like the rest of the table, they belong to .mpy 6.3.
enum { STREAM_SLOT = 66, CAN_READ = 1, CAN_IOCTL = 4, POLL = 3, READABLE = 1, FAILED = -1 };
enum { DELIMITER = 0x19, LAST_MARKER = 0x1F };

struct stream {
    int (*read)(object, void *buffer, unsigned size, int *error);
    void *write;
    int (*ioctl)(object, unsigned request, uintptr_t argument, int *error);
};
typedef const struct stream *(*stream_finder)(object, int abilities);

object read(object ****self, unsigned given, unsigned keywords, const object *arguments) {
    const object *runtime = self[1][3][0];  // As in call.h.
    object source = arguments[0];
    stream_finder find_stream = (stream_finder)runtime[STREAM_SLOT];
    const struct stream *stream = find_stream(source, CAN_READ | CAN_IOCTL);
    uint8_t *chunk = (uint8_t *)((converter)runtime[CONVERTER_SLOT])(arguments[1], POINTER_TYPE);
    int room = (intptr_t)arguments[2] >> 1, count = 0, error;
    while (count < room) {
        int ready = stream->ioctl(source, POLL, READABLE, &error);
        if (ready == FAILED || !(ready & READABLE)) {
            break;
        }
        if (stream->read(source, chunk + count, 1, &error) != 1) {
            break;
        }
        uint8_t byte = chunk[count++];
        if (byte >= DELIMITER && byte <= LAST_MARKER) {
            break;
        }
    }
    return 2 * count + SMALL_ZERO;
}
