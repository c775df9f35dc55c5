// os.urandom, for extmod/modos.c to include: a xorshift generator that the host seeds.

static mp_obj_t mp_os_urandom(mp_obj_t count) {
    vstr_t bytes;
    vstr_init_len(&bytes, mp_obj_get_int(count));
    uint32_t state = mailbox.random;
    for (size_t i = 0; i < bytes.len; i++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        bytes.buf[i] = state >> 24;
    }
    mailbox.random = state;
    return mp_obj_new_bytes_from_vstr(&bytes);
}
static MP_DEFINE_CONST_FUN_OBJ_1(mp_os_urandom_obj, mp_os_urandom);
