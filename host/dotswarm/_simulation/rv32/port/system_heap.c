// The system's heap, out of which Python's heap grows and native code is allocated, and the esp32
// module that describes it. It starts as one free block.

#include "py/gc.h"
#include "py/mphal.h"
#include "py/runtime.h"

// Blocks lie end to end, each after a header of one word, as in ESP-IDF.
typedef struct {
    uint32_t size : 31, used : 1;  // The size includes the header.
} block_t;

extern block_t system_heap[];
static size_t least_free = SIZE_MAX;

static block_t *after(block_t *block) {
    return (block_t *)((char *)block + block->size);
}

// Returns the first free block from this one on, joined with its free neighbours, or NULL.
static block_t *next_free(block_t *block) {
    block_t *end = system_heap + mailbox.system_bytes / sizeof(block_t);
    if (!system_heap->size) {
        system_heap->size = (char *)end - (char *)system_heap;
    }
    while (block < end && block->used) {
        block = after(block);
    }
    while (block < end && after(block) < end && !after(block)->used) {
        block->size += after(block)->size;
    }
    return block < end ? block : NULL;
}

#define EACH_FREE(block) \
    (block_t *block = next_free(system_heap); block; block = next_free(after(block)))

static size_t free_bytes(void) {
    size_t total = 0;
    for EACH_FREE(block) {
        total += block->size - sizeof(block_t);
    }
    least_free = MIN(least_free, total);
    return total;
}

size_t gc_get_max_new_split(void) {
    size_t largest = 0;
    for EACH_FREE(block) {
        largest = MAX(largest, block->size - sizeof(block_t));
    }
    return largest;
}

void *system_alloc(size_t size) {
    size = sizeof(block_t) + ((size + 3) & ~3);
    for EACH_FREE(block) {
        if (block->size >= size) {
            size_t rest = block->size - size;
            *block = (block_t){size, true};
            if (rest) {
                *after(block) = (block_t){rest, false};
            }
            free_bytes();
            return block + 1;
        }
    }
    return NULL;
}

void system_free(void *data) {
    ((block_t *)data)[-1].used = false;
}

// The code takes its room here, with a word for the ESP32 port's list, and is never freed. It runs
// from a copy that all boards share, which unicorn translates only once.
void *commit_native_code(void *code, size_t size, void *relocations) {
    if (relocations) {
        mp_raise_ValueError(MP_ERROR_TEXT("native code with relocations cannot be shared"));
    }
    if (!system_alloc(sizeof(void *) + size)) {
        m_malloc_fail(size);
    }
    return (void *)host_call(CALL_LOAD_CODE, (uintptr_t)code, size, 0);
}

static mp_obj_t idf_heap_info(mp_obj_t capabilities) {
    size_t free = free_bytes();
    mp_obj_t facts[] = {
        MP_OBJ_NEW_SMALL_INT(mailbox.system_bytes),
        MP_OBJ_NEW_SMALL_INT(free),
        MP_OBJ_NEW_SMALL_INT(gc_get_max_new_split()),
        MP_OBJ_NEW_SMALL_INT(least_free),
    };
    mp_obj_t region = mp_obj_new_tuple(MP_ARRAY_SIZE(facts), facts);
    return mp_obj_new_list(1, &region);
}
static MP_DEFINE_CONST_FUN_OBJ_1(idf_heap_info_obj, idf_heap_info);

static const mp_rom_map_elem_t esp32_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_idf_heap_info), MP_ROM_PTR(&idf_heap_info_obj)},
    {MP_ROM_QSTR(MP_QSTR_HEAP_DATA), MP_ROM_INT(4)},
};
DEFINE_MODULE(esp32);
MP_REGISTER_MODULE(MP_QSTR_esp32, esp32_module);
