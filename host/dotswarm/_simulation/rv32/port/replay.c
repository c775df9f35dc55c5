// The replay module: a sensor that plays the host's recording back.

#include "py/mphal.h"
#include "py/runtime.h"

enum { MOST_CHANNELS = 32 };  // No fewer than the protocol's MAX_CHANNELS.

static mp_int_t next_sample;

static mp_obj_t replay_begin(mp_obj_t index) {
    next_sample = mp_obj_get_int(index);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(replay_begin_obj, replay_begin);

static mp_obj_t replay_read(void) {
    static float values[MOST_CHANNELS];
    int channels = host_call(CALL_SAMPLE, (uintptr_t)values, next_sample++, 0);
    if (!channels) {
        mp_raise_type(&mp_type_EOFError);
    }
    mp_obj_tuple_t *sample = mp_obj_new_tuple(channels, NULL);
    for (int i = 0; i < channels; i++) {
        sample->items[i] = mp_obj_new_float(values[i]);
    }
    return sample;
}
static MP_DEFINE_CONST_FUN_OBJ_0(replay_read_obj, replay_read);

static const mp_rom_map_elem_t replay_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_begin), MP_ROM_PTR(&replay_begin_obj)},
    {MP_ROM_QSTR(MP_QSTR_read), MP_ROM_PTR(&replay_read_obj)},
};
DEFINE_MODULE(replay);
MP_REGISTER_MODULE(MP_QSTR_replay, replay_module);
