// What the processor and the host share, at the start of RAM. processor.py mirrors it.

#pragma once

#include <stdint.h>

enum call {
    CALL_RESET = 1,
    CALL_FEED,       // The watchdog's timeout in ms. The main loop feeds it once a turn.
    CALL_SLEEP,      // Microseconds.
    CALL_WAIT,       // Until input comes. It may end sooner.
    CALL_PRINT,      // Bytes and their count, for the console, which is also the serial line.
    CALL_INPUT,      // A buffer and its size, for the console's bytes. Answers their count, or 0.
    CALL_BAUD,       // The new rate of the console's UART.
    CALL_CONNECT,    // Starts the socket afresh, or the radio with a queue of so many bytes.
    CALL_POLL,       // Answers whether input is waiting.
    CALL_RECEIVE,    // As CALL_INPUT, for the socket or the radio.
    CALL_SEND,       // Bytes and their count, for the socket or the radio.
    CALL_LOAD_CODE,  // Machine code and its size. Answers where it can be run.
    CALL_SAMPLE,     // A buffer, a sample's index and a size. Answers the bytes read, or with no
                     // buffer those of a sample.
    CALL_PROGRAM,    // An offset in the flash, bytes and their count.
    CALL_ERASE,      // The offset of a block.
    CALL_READ_FLASH, // An offset, a buffer and its size. counter.c serves it without a stop.
};

enum { BLOCK_BYTES = 4096 };

struct mailbox {
    uint32_t call, arguments[3];
    int32_t answer;
    uint32_t stack_pointer;  // Of the stopped processor, whose registers are on its stack.
    uint32_t system_bytes;   // The system's free memory at boot.
    uint32_t random;         // The state of os.urandom.
    uint64_t instructions;   // Since the processor last resumed.
    uint64_t resumed_at;     // In picoseconds since boot. A wait without a stop adds to it.
    uint64_t instruction_time;
    uint64_t collector_pause;  // Added to each collection, in picoseconds.
    uint32_t flash_bytes;
    uint32_t names;          // Where the pointer to MicroPython's last pool of names is.
};
