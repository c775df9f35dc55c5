// MicroPython includes this file from every port. Here it declares what the port's files share.

#pragma once

#include "mailbox.h"

enum { SIGNAL_DBM = -50 };  // The strength of all that the radio hears.

extern volatile struct mailbox mailbox;

// Stops the processor until the host has served the call, and returns the host's answer.
int32_t host_call(enum call call, uintptr_t a, uintptr_t b, uintptr_t c);

// There is no REPL, so no byte interrupts.
static inline void mp_hal_set_interrupt_char(int byte) {
}

// Defines a module whose globals are the table `name##_globals`.
#define DEFINE_MODULE(name) \
    static MP_DEFINE_CONST_DICT(name##_dict, name##_globals); \
    const mp_obj_module_t name##_module = {{&mp_type_module}, (mp_obj_dict_t *)&name##_dict}
