// What MicroPython asks of any port: the time, sleep and the console.

#include "py/mphal.h"
#include "py/stream.h"

enum { SHORTEST_SLEEP_US = 5 };  // The ESP32 port returns at once from a shorter one.

static uint8_t input[256];
static int input_at, input_end;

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

static bool has_input(void) {
    if (input_at == input_end) {
        input_at = 0;
        input_end = host_call(CALL_RECEIVE, (uintptr_t)input, sizeof(input), 0);
    }
    return input_at < input_end;
}

uintptr_t mp_hal_stdio_poll(uintptr_t wanted) {
    return wanted & (MP_STREAM_POLL_WR | (has_input() ? MP_STREAM_POLL_RD : 0));
}

int mp_hal_stdin_rx_chr(void) {
    while (!has_input()) {
        wait_for_input();
    }
    return input[input_at++];
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t size) {
    host_call(CALL_PRINT, (uintptr_t)text, size, 0);
    return size;
}
