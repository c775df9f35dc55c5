// The replay module: a block source that plays the host's recording back.

#include "py/mphal.h"
#include "py/runtime.h"

static mp_int_t next_sample;

static int sample_bytes(void) {
    return host_call(CALL_SAMPLE, 0, 0, 0);
}

static mp_obj_t replay_begin(mp_obj_t index) {
    next_sample = mp_obj_get_int(index);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(replay_begin_obj, replay_begin);

static mp_obj_t replay_readinto(mp_obj_t block) {
    mp_buffer_info_t data;
    mp_get_buffer_raise(block, &data, MP_BUFFER_WRITE);
    int size = host_call(CALL_SAMPLE, (uintptr_t)data.buf, next_sample, data.len);
    if (!size) {
        mp_raise_type(&mp_type_EOFError);
    }
    next_sample += size / sample_bytes();
    return MP_OBJ_NEW_SMALL_INT(size);
}
static MP_DEFINE_CONST_FUN_OBJ_1(replay_readinto_obj, replay_readinto);

// FORMAT depends on the recording, so it cannot be in the table.
static mp_obj_t replay_getattr(mp_obj_t name) {
    if (name != MP_OBJ_NEW_QSTR(MP_QSTR_FORMAT)) {
        return MP_OBJ_NULL;
    }
    int channels = sample_bytes() / sizeof(float);
    char format[] = {'<', '0' + channels / 10, '0' + channels % 10, 'f'};
    return mp_obj_new_str(format, sizeof(format));
}
static MP_DEFINE_CONST_FUN_OBJ_1(replay_getattr_obj, replay_getattr);

static const mp_rom_map_elem_t replay_globals[] = {
    {MP_ROM_QSTR(MP_QSTR___getattr__), MP_ROM_PTR(&replay_getattr_obj)},
    {MP_ROM_QSTR(MP_QSTR_begin), MP_ROM_PTR(&replay_begin_obj)},
    {MP_ROM_QSTR(MP_QSTR_readinto), MP_ROM_PTR(&replay_readinto_obj)},
};
DEFINE_MODULE(replay);
MP_REGISTER_MODULE(MP_QSTR_replay, replay_module);
