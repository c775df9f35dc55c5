// Runs on the host: unicorn's hooks, which count instructions and record a profile. A hook in
// Python would be far too slow. processor.py and profile.py mirror the structures.

#include <stdbool.h>
#include <string.h>

#include "mailbox.h"

enum { CODE_AT = 0x42000000, CODE_BYTES = 1 << 21, RAM_AT = 0x3c000000, RAM_BYTES = 1 << 26 };
enum { ECALL = 8 };
enum { REGISTER_RA = 2, REGISTER_SP = 3, REGISTER_A0 = 11 };  // In unicorn's numbering.
enum { MOST_SYMBOLS = 8192, MOST_DEPTH = 256, MOST_EVENTS = 1 << 19 };

// Unicorn's uc_tlb_entry.
struct page { uint64_t address; enum { READ = 1, WRITE = 2, EXECUTE = 4 } permissions; };

enum mark {
    UNCOUNTED = 1,
    INTERPRETER,  // The entry of mp_execute_bytecode.
    FUNCTION,     // The entry of other code that a profile shows among the Python functions.
};

struct profile {
    uint32_t depth, event_count;
    uint32_t by_symbol[MOST_SYMBOLS];
    struct { uint32_t stack_pointer, return_address; } calls[MOST_DEPTH];
    // A call of bytecode has its file and name as qstrs. Another has its address for a name, and a
    // return has neither.
    struct event { uint32_t instructions, file, name; } events[MOST_EVENTS];
};

struct counter {
    int (*read_register)(void *unicorn, int number, void *value);
    int (*stop)(void *unicorn);
    uint8_t *code, *ram, *flash;
    struct profile *profile;
    uint64_t limit;        // The most instructions in one run.
    uint64_t in_products;  // The instructions of this run that were in a product's kernel.
    uint64_t read_time, read_byte_time;  // Of the flash, in picoseconds.
    uint32_t reads;        // Of the flash, in this run.
    uint32_t trap;         // The cause of the exception that ended the run.
    // One for each address at which an instruction can start.
    struct spot {
        uint16_t size, instructions;  // Of the block that starts here.
        uint16_t symbol;
        uint8_t mark, in_product;
    } spots[CODE_BYTES / 2];
};

static uint32_t read_register(void *unicorn, struct counter *counter, int number) {
    uint32_t value;
    counter->read_register(unicorn, number, &value);
    return value;
}

static const void *in_ram(struct counter *counter, uint32_t address) {
    return counter->ram + (address - RAM_AT);
}

// Follows py/bc.h and py/objfun.h from the interpreter's state to the names of what it runs.
static void name_bytecode(struct counter *counter, uint32_t state, struct event *event) {
    const uint32_t *function = in_ram(counter, *(const uint32_t *)in_ram(counter, state));
    const uint32_t *context = in_ram(counter, function[1]);
    const uint16_t *names = in_ram(counter, context[2]);
    const uint8_t *prelude = in_ram(counter, function[3]);
    while (*prelude++ & 0x80) {}  // The signature.
    while (*prelude++ & 0x80) {}  // The prelude's size.
    uint32_t name = 0;
    do {
        name = name << 7 | (*prelude & 0x7f);
    } while (*prelude++ & 0x80);
    event->file = names[0];
    event->name = names[name];
}

static void record(struct profile *profile, struct event event) {
    if (profile->event_count < MOST_EVENTS) {
        profile->events[profile->event_count] = event;
    }
    profile->event_count++;
}

__attribute__((noinline))
static void follow_calls(void *unicorn, struct counter *counter, uint32_t address) {
    struct profile *profile = counter->profile;
    struct spot *spot = &counter->spots[(address - CODE_AT) / 2];
    struct event event = {((struct mailbox *)counter->ram)->instructions, 0, 0};
    if (spot->mark == UNCOUNTED) {
        return;  // In `resume`, the stack pointer is still another board's.
    }
    // A function has ended once its caller goes on, or an exception has unwound the stack past it.
    uint32_t stack_pointer = read_register(unicorn, counter, REGISTER_SP);
    for (; profile->depth; profile->depth--) {
        uint32_t at_entry = profile->calls[profile->depth - 1].stack_pointer;
        int returned = address == profile->calls[profile->depth - 1].return_address;
        if (stack_pointer + returned <= at_entry) {
            break;
        }
        record(profile, event);
    }
    if (spot->mark && profile->depth < MOST_DEPTH) {
        profile->calls[profile->depth].stack_pointer = stack_pointer;
        profile->calls[profile->depth++].return_address =
            read_register(unicorn, counter, REGISTER_RA);
        event.name = address;
        if (spot->mark == INTERPRETER) {
            name_bytecode(counter, read_register(unicorn, counter, REGISTER_A0), &event);
        }
        record(profile, event);
    }
    profile->by_symbol[spot->symbol] += spot->instructions;
}

void on_block(void *unicorn, uint64_t address, uint32_t size, struct counter *counter) {
    struct spot *spot = &counter->spots[(address - CODE_AT) / 2];
    if (spot->size != size) {
        const uint8_t *block = counter->code + (address - CODE_AT);
        spot->size = size;
        spot->instructions = 0;
        for (uint32_t at = 0; at < size && spot->mark != UNCOUNTED; spot->instructions++) {
            at += (block[at] & 3) == 3 ? 4 : 2;
        }
    }
    if (spot->in_product) {
        counter->in_products += spot->instructions;
    }
    if (counter->profile) {
        follow_calls(unicorn, counter, address);
    }
    if ((((struct mailbox *)counter->ram)->instructions += spot->instructions) > counter->limit) {
        counter->stop(unicorn);
    }
}

// Serves a read of the flash, if that is the call. A boot makes thousands: too many for Python.
static bool read_flash(struct counter *counter) {
    struct mailbox *mailbox = (struct mailbox *)counter->ram;
    uint64_t from = mailbox->arguments[0], size = mailbox->arguments[2];
    uint64_t to = mailbox->arguments[1] - (uint32_t)RAM_AT;
    if (mailbox->call != CALL_READ_FLASH || from + size > mailbox->flash_bytes
        || to + size > RAM_BYTES) {
        return false;
    }
    memcpy(counter->ram + to, counter->flash + from, size);
    mailbox->resumed_at += counter->read_time + size * counter->read_byte_time;
    counter->reads++;
    return true;
}

void on_trap(void *unicorn, uint32_t cause, struct counter *counter) {
    if (cause != ECALL || !read_flash(counter)) {
        counter->trap = cause;
        counter->stop(unicorn);
    }
}

// Maps each page to itself. Unicorn's own mapping lets every page be run, and it then checks each
// store for code that changes itself, which halves its speed.
bool on_new_page(void *unicorn, uint64_t address, int access, struct page *page, void *counter) {
    *page = (struct page){address, address >= CODE_AT ? READ | EXECUTE : READ | WRITE};
    return true;
}
