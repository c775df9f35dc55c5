// Stand-ins for the network and socket modules: an interface that joins any network at once, and
// one non-blocking socket, whose other end is the host's broker.

#include "py/mperrno.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stream.h"

static mp_obj_t ignore(size_t n_args, const mp_obj_t *args, mp_map_t *keywords) {
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_KW(ignore_obj, 1, ignore);

static mp_obj_t plain_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw,
    const mp_obj_t *args) {
    return mp_obj_malloc(mp_obj_base_t, type);
}

static bool active, joined;

static mp_obj_t wlan_active(size_t n_args, const mp_obj_t *args) {
    if (n_args == 2) {
        active = mp_obj_is_true(args[1]);
        joined &= active;
    }
    return mp_obj_new_bool(active);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(wlan_active_obj, 1, 2, wlan_active);

static mp_obj_t wlan_connect(mp_obj_t self, mp_obj_t ssid, mp_obj_t password) {
    joined = active;
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_3(wlan_connect_obj, wlan_connect);

static mp_obj_t wlan_disconnect(mp_obj_t self) {
    joined = false;
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(wlan_disconnect_obj, wlan_disconnect);

static mp_obj_t wlan_isconnected(mp_obj_t self) {
    return mp_obj_new_bool(joined);
}
static MP_DEFINE_CONST_FUN_OBJ_1(wlan_isconnected_obj, wlan_isconnected);

// Takes only "rssi".
static mp_obj_t wlan_status(mp_obj_t self, mp_obj_t name) {
    if (!joined) {
        mp_raise_OSError(MP_ENOTCONN);
    }
    return MP_OBJ_NEW_SMALL_INT(SIGNAL_DBM);
}
static MP_DEFINE_CONST_FUN_OBJ_2(wlan_status_obj, wlan_status);

static const mp_rom_map_elem_t wlan_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_status), MP_ROM_PTR(&wlan_status_obj)},
    {MP_ROM_QSTR(MP_QSTR_isconnected), MP_ROM_PTR(&wlan_isconnected_obj)},
    {MP_ROM_QSTR(MP_QSTR_active), MP_ROM_PTR(&wlan_active_obj)},
    {MP_ROM_QSTR(MP_QSTR_connect), MP_ROM_PTR(&wlan_connect_obj)},
    {MP_ROM_QSTR(MP_QSTR_disconnect), MP_ROM_PTR(&wlan_disconnect_obj)},
    {MP_ROM_QSTR(MP_QSTR_config), MP_ROM_PTR(&ignore_obj)},
    {MP_ROM_QSTR(MP_QSTR_IF_STA), MP_ROM_INT(0)},
    {MP_ROM_QSTR(MP_QSTR_PM_NONE), MP_ROM_INT(0)},
};
static MP_DEFINE_CONST_DICT(wlan_dict, wlan_methods);
static MP_DEFINE_CONST_OBJ_TYPE(wlan_type, MP_QSTR_WLAN, MP_TYPE_FLAG_NONE,
    make_new, plain_new, locals_dict, &wlan_dict);

static const mp_rom_map_elem_t network_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_WLAN), MP_ROM_PTR(&wlan_type)},
};
DEFINE_MODULE(network);
MP_REGISTER_MODULE(MP_QSTR_network, network_module);

static mp_obj_t stream_connect(mp_obj_t self, mp_obj_t address) {
    host_call(CALL_CONNECT, 0, 0, 0);
    mp_raise_OSError(MP_EINPROGRESS);
}
static MP_DEFINE_CONST_FUN_OBJ_2(stream_connect_obj, stream_connect);

static mp_uint_t stream_read(mp_obj_t self, void *buffer, mp_uint_t size, int *error) {
    int count = host_call(CALL_RECEIVE, (uintptr_t)buffer, size, 0);
    *error = count ? 0 : MP_EAGAIN;
    return count ? count : MP_STREAM_ERROR;
}

static mp_uint_t stream_write(mp_obj_t self, const void *data, mp_uint_t size, int *error) {
    host_call(CALL_SEND, (uintptr_t)data, size, 0);
    return size;
}

static mp_uint_t stream_ioctl(mp_obj_t self, mp_uint_t request, uintptr_t wanted, int *error) {
    if (request != MP_STREAM_POLL) {
        return 0;
    }
    return wanted & (MP_STREAM_POLL_WR | (host_call(CALL_POLL, 0, 0, 0) ? MP_STREAM_POLL_RD : 0));
}

static const mp_rom_map_elem_t stream_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_readinto), MP_ROM_PTR(&mp_stream_readinto_obj)},
    {MP_ROM_QSTR(MP_QSTR_write), MP_ROM_PTR(&mp_stream_write_obj)},
    {MP_ROM_QSTR(MP_QSTR_close), MP_ROM_PTR(&mp_stream_close_obj)},
    {MP_ROM_QSTR(MP_QSTR_connect), MP_ROM_PTR(&stream_connect_obj)},
    {MP_ROM_QSTR(MP_QSTR_setblocking), MP_ROM_PTR(&ignore_obj)},
    {MP_ROM_QSTR(MP_QSTR_setsockopt), MP_ROM_PTR(&ignore_obj)},
};
static MP_DEFINE_CONST_DICT(stream_dict, stream_methods);
static const mp_stream_p_t stream_protocol = {stream_read, stream_write, stream_ioctl};
static MP_DEFINE_CONST_OBJ_TYPE(stream_type, MP_QSTR_socket, MP_TYPE_FLAG_NONE,
    make_new, plain_new, protocol, &stream_protocol, locals_dict, &stream_dict);

// Takes a host, a port, a family and a kind of socket.
static mp_obj_t getaddrinfo(size_t n_args, const mp_obj_t *args) {
    mp_obj_t address = mp_obj_new_tuple(2, args);
    mp_obj_t facts[] = {args[2], args[3], MP_OBJ_NEW_SMALL_INT(0), args[0], address};
    mp_obj_t only = mp_obj_new_tuple(MP_ARRAY_SIZE(facts), facts);
    return mp_obj_new_list(1, &only);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(getaddrinfo_obj, 4, 4, getaddrinfo);

static const mp_rom_map_elem_t socket_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_socket), MP_ROM_PTR(&stream_type)},
    {MP_ROM_QSTR(MP_QSTR_getaddrinfo), MP_ROM_PTR(&getaddrinfo_obj)},
    {MP_ROM_QSTR(MP_QSTR_AF_INET), MP_ROM_INT(2)},
    {MP_ROM_QSTR(MP_QSTR_SOCK_STREAM), MP_ROM_INT(1)},
};
DEFINE_MODULE(socket);
MP_REGISTER_MODULE(MP_QSTR_socket, socket_module);
