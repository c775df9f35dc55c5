// A stand-in for what the firmware uses of the ESP32 port's machine module.

#include <string.h>

#include "py/mphal.h"
#include "py/objarray.h"
#include "py/runtime.h"

static mp_obj_t machine_reset(void) {
    host_call(CALL_RESET, 0, 0, 0);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_0(machine_reset_obj, machine_reset);

// Like a C3, it runs at 160 MHz at most.
static mp_obj_t machine_freq(mp_obj_t hertz) {
    if (mp_obj_get_int(hertz) != 160000000) {
        mp_raise_ValueError(MP_ERROR_TEXT("frequency must be 160MHz"));
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(machine_freq_obj, machine_freq);

static mp_int_t watchdog_ms;

static mp_obj_t watchdog_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw,
    const mp_obj_t *args) {
    static const mp_arg_t allowed[] = {{MP_QSTR_timeout, MP_ARG_REQUIRED | MP_ARG_INT}};
    mp_arg_val_t timeout;
    mp_arg_parse_all_kw_array(n_args, n_kw, args, 1, allowed, &timeout);
    watchdog_ms = timeout.u_int;
    return mp_obj_malloc(mp_obj_base_t, type);
}

static mp_obj_t watchdog_feed(mp_obj_t self) {
    host_call(CALL_FEED, watchdog_ms, 0, 0);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(watchdog_feed_obj, watchdog_feed);

static const mp_rom_map_elem_t watchdog_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_feed), MP_ROM_PTR(&watchdog_feed_obj)},
};
static MP_DEFINE_CONST_DICT(watchdog_dict, watchdog_methods);
static MP_DEFINE_CONST_OBJ_TYPE(watchdog_type, MP_QSTR_WDT, MP_TYPE_FLAG_NONE,
    make_new, watchdog_new, locals_dict, &watchdog_dict);

// The host sets these two before a boot. Unlike a chip's, the size that RTC.memory keeps does not
// outlast a reset, and so neither does the kernels' crash mark.
byte rtc_bytes[2048];
volatile uint32_t reset_cause;
static size_t rtc_size;

static mp_obj_t machine_reset_cause(void) {
    return MP_OBJ_NEW_SMALL_INT(reset_cause);
}
static MP_DEFINE_CONST_FUN_OBJ_0(machine_reset_cause_obj, machine_reset_cause);

// As on a chip, the view is not on the heap, and shares its bytes with RTC.memory.
static mp_obj_t machine_mem_backup(void) {
    static const mp_obj_array_t view = {
        .base = {&mp_type_memoryview},
        .typecode = 'B' | MP_OBJ_ARRAY_TYPECODE_FLAG_RW,
        .len = sizeof(rtc_bytes),
        .items = rtc_bytes,
    };
    return MP_OBJ_FROM_PTR(&view);
}
static MP_DEFINE_CONST_FUN_OBJ_0(machine_mem_backup_obj, machine_mem_backup);

static mp_obj_t rtc_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw,
    const mp_obj_t *args) {
    return mp_obj_malloc(mp_obj_base_t, type);
}

static mp_obj_t rtc_memory(size_t n_args, const mp_obj_t *args) {
    if (n_args == 1) {
        return mp_obj_new_bytes(rtc_bytes, rtc_size);
    }
    mp_buffer_info_t data;
    mp_get_buffer_raise(args[1], &data, MP_BUFFER_READ);
    if (data.len > sizeof(rtc_bytes)) {
        mp_raise_ValueError(MP_ERROR_TEXT("buffer too long"));
    }
    memcpy(rtc_bytes, data.buf, rtc_size = data.len);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(rtc_memory_obj, 1, 2, rtc_memory);

static const mp_rom_map_elem_t rtc_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_memory), MP_ROM_PTR(&rtc_memory_obj)},
};
static MP_DEFINE_CONST_DICT(rtc_dict, rtc_methods);
static MP_DEFINE_CONST_OBJ_TYPE(rtc_type, MP_QSTR_RTC, MP_TYPE_FLAG_NONE,
    make_new, rtc_new, locals_dict, &rtc_dict);

// The console's UART. As on a chip, it takes the new rate, and then fails for lack of a driver.
static mp_obj_t machine_uart(mp_obj_t number, mp_obj_t baud) {
    host_call(CALL_BAUD, mp_obj_get_int(baud), 0, 0);
    mp_raise_OSError(-0x103);  // ESP_ERR_INVALID_STATE
}
static MP_DEFINE_CONST_FUN_OBJ_2(machine_uart_obj, machine_uart);

static const mp_rom_map_elem_t machine_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_UART), MP_ROM_PTR(&machine_uart_obj)},
    {MP_ROM_QSTR(MP_QSTR_reset), MP_ROM_PTR(&machine_reset_obj)},
    {MP_ROM_QSTR(MP_QSTR_reset_cause), MP_ROM_PTR(&machine_reset_cause_obj)},
    {MP_ROM_QSTR(MP_QSTR_PWRON_RESET), MP_ROM_INT(1)},
    {MP_ROM_QSTR(MP_QSTR_HARD_RESET), MP_ROM_INT(2)},
    {MP_ROM_QSTR(MP_QSTR_WDT_RESET), MP_ROM_INT(3)},
    {MP_ROM_QSTR(MP_QSTR_SOFT_RESET), MP_ROM_INT(5)},
    {MP_ROM_QSTR(MP_QSTR_mem_backup), MP_ROM_PTR(&machine_mem_backup_obj)},
    {MP_ROM_QSTR(MP_QSTR_freq), MP_ROM_PTR(&machine_freq_obj)},
    {MP_ROM_QSTR(MP_QSTR_WDT), MP_ROM_PTR(&watchdog_type)},
    {MP_ROM_QSTR(MP_QSTR_RTC), MP_ROM_PTR(&rtc_type)},
};
DEFINE_MODULE(machine);
MP_REGISTER_MODULE(MP_QSTR_machine, machine_module);
