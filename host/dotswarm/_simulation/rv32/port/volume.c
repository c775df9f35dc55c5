// Runs on the host: littlefs on a board's flash, with the settings of MicroPython's default mount.
// flash.py installs the firmware with it. One volume is open at a time.

#include <string.h>

#include "lfs2.h"
#include "mailbox.h"

enum { UNIT_BYTES = 32, CACHE_BYTES = 4 * UNIT_BYTES, MTIME_ATTRIBUTE = 1 };

static uint8_t *flash;
static lfs2_t volume;

static int read_block(const struct lfs2_config *config, lfs2_block_t block, lfs2_off_t at,
    void *buffer, lfs2_size_t size) {
    memcpy(buffer, flash + block * BLOCK_BYTES + at, size);
    return 0;
}

static int program(const struct lfs2_config *config, lfs2_block_t block, lfs2_off_t at,
    const void *data, lfs2_size_t size) {
    memcpy(flash + block * BLOCK_BYTES + at, data, size);
    return 0;
}

static int erase(const struct lfs2_config *config, lfs2_block_t block) {
    memset(flash + block * BLOCK_BYTES, 0xff, BLOCK_BYTES);
    return 0;
}

static int sync_nothing(const struct lfs2_config *config) {
    return 0;
}

static uint32_t buffers[3][CACHE_BYTES / 4];
static struct lfs2_config config = {
    .read = read_block, .prog = program, .erase = erase, .sync = sync_nothing,
    .read_size = UNIT_BYTES, .prog_size = UNIT_BYTES, .lookahead_size = UNIT_BYTES,
    .block_size = BLOCK_BYTES, .block_cycles = 100, .cache_size = CACHE_BYTES,
    .read_buffer = buffers[0], .prog_buffer = buffers[1], .lookahead_buffer = buffers[2],
};

// This and the others answer a negative errno if they fail.
int volume_open(uint8_t *bytes, uint32_t size, bool is_blank) {
    flash = bytes;
    config.block_count = size / BLOCK_BYTES;
    int error = is_blank ? lfs2_format(&volume, &config) : 0;
    return error ? error : lfs2_mount(&volume, &config);
}

int volume_make_folder(const char *path) {
    int error = lfs2_mkdir(&volume, path);
    return error == LFS2_ERR_EXIST ? 0 : error;
}

int volume_rename(const char *old, const char *new) {
    return lfs2_rename(&volume, old, new);
}

// Writes a whole file with a time stamp, as MicroPython does, or reads one and answers its size.
int volume_transfer(const char *path, void *data, uint32_t size, bool writes) {
    uint8_t buffer[CACHE_BYTES], mtime[8] = {0};
    struct lfs2_attr stamp = {MTIME_ATTRIBUTE, mtime, sizeof(mtime)};
    struct lfs2_file_config settings = {buffer, &stamp, 1};
    lfs2_file_t file;
    int flags = writes ? LFS2_O_WRONLY | LFS2_O_CREAT | LFS2_O_TRUNC : LFS2_O_RDONLY;
    int error = lfs2_file_opencfg(&volume, &file, path, flags, &settings);
    if (error) {
        return error;
    }
    int count = writes ? lfs2_file_write(&volume, &file, data, size)
        : lfs2_file_read(&volume, &file, data, size);
    error = lfs2_file_close(&volume, &file);
    return error ? error : count;
}
