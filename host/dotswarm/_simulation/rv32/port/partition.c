// A stand-in for the flashbdev module: the partition of flash on which littlefs keeps the files.

#include "extmod/vfs.h"
#include "py/mphal.h"
#include "py/runtime.h"

// Takes the partition, a block, a buffer and perhaps an offset.
static mp_obj_t transfer(enum call call, size_t n_args, const mp_obj_t *args) {
    mp_buffer_info_t data;
    mp_get_buffer_raise(args[2], &data, MP_BUFFER_READ);
    size_t at = mp_obj_get_int(args[1]) * BLOCK_BYTES + (n_args == 4 ? mp_obj_get_int(args[3]) : 0);
    host_call(call, at, (uintptr_t)data.buf, data.len);
    return mp_const_none;
}

static mp_obj_t readblocks(size_t n_args, const mp_obj_t *args) {
    return transfer(CALL_READ_FLASH, n_args, args);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(readblocks_obj, 3, 4, readblocks);

// It takes only the form with an offset, which erases nothing. littlefs uses no other.
static mp_obj_t writeblocks(size_t n_args, const mp_obj_t *args) {
    return transfer(CALL_PROGRAM, n_args, args);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(writeblocks_obj, 4, 4, writeblocks);

static mp_obj_t ioctl(mp_obj_t self, mp_obj_t request, mp_obj_t block) {
    switch (mp_obj_get_int(request)) {
        case MP_BLOCKDEV_IOCTL_BLOCK_COUNT:
            return MP_OBJ_NEW_SMALL_INT(mailbox.flash_bytes / BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_SIZE:
            return MP_OBJ_NEW_SMALL_INT(BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_ERASE:
            host_call(CALL_ERASE, mp_obj_get_int(block) * BLOCK_BYTES, 0, 0);
    }
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_3(ioctl_obj, ioctl);

static const mp_rom_map_elem_t partition_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_readblocks), MP_ROM_PTR(&readblocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_writeblocks), MP_ROM_PTR(&writeblocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_ioctl), MP_ROM_PTR(&ioctl_obj)},
};
static MP_DEFINE_CONST_DICT(partition_dict, partition_methods);
static MP_DEFINE_CONST_OBJ_TYPE(
    partition_type, MP_QSTR_Partition, MP_TYPE_FLAG_NONE, locals_dict, &partition_dict);
static const mp_obj_base_t partition = {&partition_type};

static const mp_rom_map_elem_t flashbdev_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_bdev), MP_ROM_PTR(&partition)},
};
DEFINE_MODULE(flashbdev);
MP_REGISTER_MODULE(MP_QSTR_flashbdev, flashbdev_module);

// Mounts with MicroPython's default settings, as the ESP32 port's _boot.py does.
void mount_files(void) {
    mp_obj_t args[] = {MP_OBJ_FROM_PTR(&partition), MP_OBJ_NEW_QSTR(MP_QSTR__slash_)};
    mp_vfs_mount(MP_ARRAY_SIZE(args), args, (mp_map_t *)&mp_const_empty_map);
}
