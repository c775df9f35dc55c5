// A stand-in for the espnow module. The host's channel routes a packet by the frame in it, so
// peers are ignored, and every packet seems to come from one.

#include "py/mphal.h"
#include "py/objarray.h"
#include "py/objstr.h"
#include "py/runtime.h"
#include "py/stream.h"

enum { PACKET_BYTES = 1470 };

// It holds as much of Python's heap as the real one, although the host keeps the queue.
typedef struct {
    mp_obj_base_t base;
    mp_obj_array_t *packet;
    mp_obj_t received;  // The sender and the packet.
    size_t queue_bytes;
    void *queue;
} radio_t;

static const mp_obj_str_t sender = {{&mp_type_bytes}, 0, 6, (const byte *)"\2\0\0\0\0\1"};
static const mp_rom_obj_tuple_t nothing = {{&mp_type_tuple}, 2, {MP_ROM_NONE, MP_ROM_NONE}};

static mp_obj_t radio_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw,
    const mp_obj_t *args) {
    radio_t *radio = mp_obj_malloc(radio_t, type);
    radio->packet = mp_obj_new_bytearray_by_ref(PACKET_BYTES, m_new(byte, PACKET_BYTES));
    radio->received = mp_obj_new_list(2, (mp_obj_t[]){(mp_obj_t)&sender, radio->packet});
    radio->queue_bytes = 2968;
    radio->queue = NULL;
    return radio;
}

static mp_obj_t radio_config(size_t n_args, const mp_obj_t *args, mp_map_t *keywords) {
    static const mp_arg_t allowed[] = {{MP_QSTR_rxbuf, MP_ARG_REQUIRED | MP_ARG_INT}};
    mp_arg_val_t size;
    mp_arg_parse_all(n_args - 1, args + 1, keywords, 1, allowed, &size);
    ((radio_t *)args[0])->queue_bytes = size.u_int;
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_KW(radio_config_obj, 1, radio_config);

static mp_obj_t radio_active(mp_obj_t self, mp_obj_t on) {
    radio_t *radio = self;
    size_t size = mp_obj_is_true(on) ? radio->queue_bytes : 0;
    radio->queue = NULL;
    radio->queue = m_new(byte, size);
    host_call(CALL_CONNECT, size, 0, 0);
    return on;
}
static MP_DEFINE_CONST_FUN_OBJ_2(radio_active_obj, radio_active);

static mp_obj_t radio_any(mp_obj_t self) {
    return mp_obj_new_bool(host_call(CALL_POLL, 0, 0, 0));
}
static MP_DEFINE_CONST_FUN_OBJ_1(radio_any_obj, radio_any);

// It never waits.
static mp_obj_t radio_irecv(mp_obj_t self, mp_obj_t timeout_ms) {
    radio_t *radio = self;
    radio->packet->len = host_call(CALL_RECEIVE, (uintptr_t)radio->packet->items, PACKET_BYTES, 0);
    return radio->packet->len ? radio->received : (mp_obj_t)&nothing;
}
static MP_DEFINE_CONST_FUN_OBJ_2(radio_irecv_obj, radio_irecv);

static mp_obj_t radio_send(mp_obj_t self, mp_obj_t peer, mp_obj_t packet) {
    mp_buffer_info_t data;
    mp_get_buffer_raise(packet, &data, MP_BUFFER_READ);
    host_call(CALL_SEND, (uintptr_t)data.buf, data.len, 0);
    return mp_const_true;
}
static MP_DEFINE_CONST_FUN_OBJ_3(radio_send_obj, radio_send);

static mp_obj_t radio_change_peer(mp_obj_t self, mp_obj_t peer) {
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_2(radio_change_peer_obj, radio_change_peer);

static mp_uint_t radio_ioctl(mp_obj_t self, mp_uint_t request, uintptr_t wanted, int *error) {
    bool has_packet = request == MP_STREAM_POLL && host_call(CALL_POLL, 0, 0, 0);
    return has_packet ? wanted & MP_STREAM_POLL_RD : 0;
}

// For each sender, the strength and the time of its last packet.
static const mp_rom_obj_tuple_t last_heard =
    {{&mp_type_tuple}, 2, {MP_ROM_INT(SIGNAL_DBM), MP_ROM_INT(0)}};
static const mp_rom_map_elem_t peers[] = {{MP_ROM_PTR(&sender), MP_ROM_PTR(&last_heard)}};
static MP_DEFINE_CONST_DICT(peers_table, peers);

static const mp_rom_map_elem_t radio_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_any), MP_ROM_PTR(&radio_any_obj)},
    {MP_ROM_QSTR(MP_QSTR_irecv), MP_ROM_PTR(&radio_irecv_obj)},
    {MP_ROM_QSTR(MP_QSTR_send), MP_ROM_PTR(&radio_send_obj)},
    {MP_ROM_QSTR(MP_QSTR_config), MP_ROM_PTR(&radio_config_obj)},
    {MP_ROM_QSTR(MP_QSTR_active), MP_ROM_PTR(&radio_active_obj)},
    {MP_ROM_QSTR(MP_QSTR_add_peer), MP_ROM_PTR(&radio_change_peer_obj)},
    {MP_ROM_QSTR(MP_QSTR_del_peer), MP_ROM_PTR(&radio_change_peer_obj)},
    {MP_ROM_QSTR(MP_QSTR_peers_table), MP_ROM_PTR(&peers_table)},
};
static MP_DEFINE_CONST_DICT(radio_dict, radio_methods);
static const mp_stream_p_t radio_protocol = {.ioctl = radio_ioctl};
static MP_DEFINE_CONST_OBJ_TYPE(radio_type, MP_QSTR_ESPNow, MP_TYPE_FLAG_NONE,
    make_new, radio_new, protocol, &radio_protocol, locals_dict, &radio_dict);

static const mp_rom_map_elem_t espnow_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_ESPNow), MP_ROM_PTR(&radio_type)},
    {MP_ROM_QSTR(MP_QSTR_MAX_DATA_LEN), MP_ROM_INT(PACKET_BYTES)},
    {MP_ROM_QSTR(MP_QSTR_MAX_TOTAL_PEER_NUM), MP_ROM_INT(20)},
};
DEFINE_MODULE(espnow);
MP_REGISTER_MODULE(MP_QSTR_espnow, espnow_module);
