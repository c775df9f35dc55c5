// A file system whose files the host keeps. Its folders are fixed.

#include <string.h>

#include "extmod/vfs.h"
#include "py/mperrno.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stream.h"

#define PATH(object) ((uintptr_t)mp_obj_str_get_str(object))

enum { BLOCK_BYTES = 4096, NAME_BYTES = 256 };

typedef struct {
    mp_obj_base_t base;
    int handle;
} file_t;

static int checked(int answer) {
    if (answer < 0) {
        mp_raise_OSError(-answer);
    }
    return answer;
}

static mp_uint_t file_call(enum call call, file_t *file, uintptr_t a, uintptr_t b, int *error) {
    int answer = host_call(call, file->handle, a, b);
    *error = answer < 0 ? -answer : 0;
    return answer < 0 ? MP_STREAM_ERROR : answer;
}

static mp_uint_t file_read(mp_obj_t file, void *buffer, mp_uint_t size, int *error) {
    return file_call(CALL_READ, file, (uintptr_t)buffer, size, error);
}

static mp_uint_t file_write(mp_obj_t file, const void *data, mp_uint_t size, int *error) {
    return file_call(CALL_WRITE, file, (uintptr_t)data, size, error);
}

static mp_uint_t file_ioctl(mp_obj_t file, mp_uint_t request, uintptr_t argument, int *error) {
    struct mp_stream_seek_t *seek = (void *)argument;
    if (request == MP_STREAM_SEEK && seek->whence == MP_SEEK_SET) {
        return file_call(CALL_SEEK, file, seek->offset, 0, error);
    }
    if (request == MP_STREAM_FLUSH || request == MP_STREAM_CLOSE) {
        return file_call(CALL_FLUSH, file, request == MP_STREAM_CLOSE, 0, error);
    }
    *error = MP_EINVAL;
    return MP_STREAM_ERROR;
}

static const mp_rom_map_elem_t file_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_read), MP_ROM_PTR(&mp_stream_read_obj)},
    {MP_ROM_QSTR(MP_QSTR_readinto), MP_ROM_PTR(&mp_stream_readinto_obj)},
    {MP_ROM_QSTR(MP_QSTR_write), MP_ROM_PTR(&mp_stream_write_obj)},
    {MP_ROM_QSTR(MP_QSTR_seek), MP_ROM_PTR(&mp_stream_seek_obj)},
    {MP_ROM_QSTR(MP_QSTR_flush), MP_ROM_PTR(&mp_stream_flush_obj)},
    {MP_ROM_QSTR(MP_QSTR_close), MP_ROM_PTR(&mp_stream_close_obj)},
    {MP_ROM_QSTR(MP_QSTR___enter__), MP_ROM_PTR(&mp_identity_obj)},
    {MP_ROM_QSTR(MP_QSTR___exit__), MP_ROM_PTR(&mp_stream___exit___obj)},
};
static MP_DEFINE_CONST_DICT(file_dict, file_methods);
static const mp_stream_p_t binary_stream = {file_read, file_write, file_ioctl, false};
static const mp_stream_p_t text_stream = {file_read, file_write, file_ioctl, true};
static MP_DEFINE_CONST_OBJ_TYPE(binary_type, MP_QSTR_FileIO, MP_TYPE_FLAG_NONE,
    protocol, &binary_stream, locals_dict, &file_dict);
static MP_DEFINE_CONST_OBJ_TYPE(text_type, MP_QSTR_TextIOWrapper, MP_TYPE_FLAG_NONE,
    protocol, &text_stream, locals_dict, &file_dict);

static mp_obj_t files_open(mp_obj_t self, mp_obj_t path, mp_obj_t mode) {
    bool binary = strchr(mp_obj_str_get_str(mode), 'b');
    file_t *file = mp_obj_malloc(file_t, binary ? &binary_type : &text_type);
    file->handle = checked(host_call(CALL_OPEN, PATH(path), PATH(mode), 0));
    return file;
}
static MP_DEFINE_CONST_FUN_OBJ_3(files_open_obj, files_open);

// Returns a tuple of ten integers, as `stat` and `statvfs` do.
static mp_obj_t ten(const int values[10]) {
    mp_obj_tuple_t *tuple = mp_obj_new_tuple(10, NULL);
    for (int i = 0; i < 10; i++) {
        tuple->items[i] = MP_OBJ_NEW_SMALL_INT(values[i]);
    }
    return tuple;
}

static mp_obj_t files_stat(mp_obj_t self, mp_obj_t path) {
    int size = checked(host_call(CALL_STAT, PATH(path), 0, 0));
    return size == FOLDER ? ten((int[10]){MP_S_IFDIR}) : ten((int[10]){MP_S_IFREG, [6] = size});
}
static MP_DEFINE_CONST_FUN_OBJ_2(files_stat_obj, files_stat);

static mp_obj_t files_statvfs(mp_obj_t self, mp_obj_t path) {
    int blocks = host_call(CALL_FREE_FLASH, 0, 0, 0) / BLOCK_BYTES;
    return ten((int[10]){BLOCK_BYTES, BLOCK_BYTES, blocks, blocks, blocks});
}
static MP_DEFINE_CONST_FUN_OBJ_2(files_statvfs_obj, files_statvfs);

// Each entry has only its name, which is all that `os.listdir` takes.
// As with littlefs, a listing holds one name at a time.
typedef struct {
    mp_obj_base_t base;
    mp_fun_1_t next;
    mp_obj_t path;
    int index;
} listing_t;

static mp_obj_t next_entry(mp_obj_t self) {
    listing_t *listing = MP_OBJ_TO_PTR(self);
    char name[NAME_BYTES];
    int size =
        checked(host_call(CALL_LIST, PATH(listing->path), listing->index++, (uintptr_t)name));
    if (!size) {
        return MP_OBJ_STOP_ITERATION;
    }
    mp_obj_t text = mp_obj_new_str(name, size);
    return mp_obj_new_tuple(1, &text);
}

static mp_obj_t files_ilistdir(mp_obj_t self, mp_obj_t path) {
    listing_t *listing = m_new_obj(listing_t);
    *listing = (listing_t){{&mp_type_polymorph_iter}, next_entry, path, 0};
    return MP_OBJ_FROM_PTR(listing);
}
static MP_DEFINE_CONST_FUN_OBJ_2(files_ilistdir_obj, files_ilistdir);

static mp_obj_t files_rename(mp_obj_t self, mp_obj_t old, mp_obj_t new) {
    checked(host_call(CALL_RENAME, PATH(old), PATH(new), 0));
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_3(files_rename_obj, files_rename);

static mp_obj_t files_remove(mp_obj_t self, mp_obj_t path) {
    checked(host_call(CALL_REMOVE, PATH(path), 0, 0));
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_2(files_remove_obj, files_remove);

static mp_import_stat_t files_import_stat(void *self, const char *path) {
    int size = host_call(CALL_STAT, (uintptr_t)path, 0, 0);
    if (size < 0) {
        return MP_IMPORT_STAT_NO_EXIST;
    }
    return size == FOLDER ? MP_IMPORT_STAT_DIR : MP_IMPORT_STAT_FILE;
}

static const mp_rom_map_elem_t files_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_open), MP_ROM_PTR(&files_open_obj)},
    {MP_ROM_QSTR(MP_QSTR_stat), MP_ROM_PTR(&files_stat_obj)},
    {MP_ROM_QSTR(MP_QSTR_statvfs), MP_ROM_PTR(&files_statvfs_obj)},
    {MP_ROM_QSTR(MP_QSTR_ilistdir), MP_ROM_PTR(&files_ilistdir_obj)},
    {MP_ROM_QSTR(MP_QSTR_rename), MP_ROM_PTR(&files_rename_obj)},
    {MP_ROM_QSTR(MP_QSTR_remove), MP_ROM_PTR(&files_remove_obj)},
};
static MP_DEFINE_CONST_DICT(files_dict, files_methods);
static const mp_vfs_proto_t files_protocol = {files_import_stat};
static MP_DEFINE_CONST_OBJ_TYPE(files_type, MP_QSTR_HostFiles, MP_TYPE_FLAG_NONE,
    protocol, &files_protocol, locals_dict, &files_dict);

void mount_files(void) {
    static const mp_obj_base_t files = {&files_type};
    static mp_vfs_mount_t root = {.str = "/", .len = 1, .obj = (mp_obj_t)&files};
    MP_STATE_VM(vfs_mount_table) = MP_STATE_VM(vfs_cur) = &root;
}
