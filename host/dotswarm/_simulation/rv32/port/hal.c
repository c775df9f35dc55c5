// What MicroPython asks of any port: the time, sleep and the console.

#include "extmod/misc.h"
#include "py/mphal.h"
#include "py/ringbuf.h"
#include "py/stream.h"

enum { SHORTEST_SLEEP_US = 5 };  // The ESP32 port returns at once from a shorter one.

static uint8_t ring_bytes[260];
static ringbuf_t ring = {ring_bytes, sizeof(ring_bytes), 0, 0};

static uint64_t microseconds(void) {
    return (mailbox.resumed_at + mailbox.instructions * mailbox.instruction_time) / 1000000;
}

mp_uint_t mp_hal_ticks_us(void) {
    return microseconds();
}

mp_uint_t mp_hal_ticks_ms(void) {
    return microseconds() / 1000;
}

mp_uint_t mp_hal_ticks_cpu(void) {
    return microseconds() * 160;
}

uint64_t mp_hal_time_ns(void) {
    return microseconds() * 1000;
}

void mp_hal_delay_us(mp_uint_t us) {
    if (us >= SHORTEST_SLEEP_US) {
        host_call(CALL_SLEEP, us, 0, 0);
    }
}

void mp_hal_delay_ms(mp_uint_t ms) {
    mp_hal_delay_us(1000 * ms);
}

void wait_for_input(void) {
    host_call(CALL_WAIT, 0, 0, 0);
}

// A chip looks at its USB's queue before each poll and each read. Its interrupt copies bytes into
// the ring one by one, and that is counted here too.
static __attribute__((noinline)) void fill_ring(void) {
    if (ringbuf_peek(&ring) == -1) {
        uint8_t bytes[sizeof(ring_bytes) - 1];
        int count = host_call(CALL_INPUT, (uintptr_t)bytes, sizeof(bytes), 0);
        for (int i = 0; i < count; i++) {
            ringbuf_put(&ring, bytes[i]);
        }
    }
}

// Like a chip's, this promises one byte, and does not say how many more there are.
uintptr_t mp_hal_stdio_poll(uintptr_t wanted) {
    fill_ring();
    uintptr_t ready = MP_STREAM_POLL_WR | (ringbuf_peek(&ring) == -1 ? 0 : MP_STREAM_POLL_RD);
    return (wanted & ready) | mp_os_dupterm_poll(wanted);
}

// Like a chip's, this blocks, and stdin calls it for each byte of the buffer that it is to fill.
int mp_hal_stdin_rx_chr(void) {
    for (;;) {
        fill_ring();
        int byte = ringbuf_get(&ring);
        if (byte != -1) {
            return byte;
        }
        wait_for_input();
    }
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t size) {
    host_call(CALL_PRINT, (uintptr_t)text, size, 0);
    return size;
}
