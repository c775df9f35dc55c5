// The part of _thread with which the firmware holds on to system memory. As on a chip, a thread's
// stack comes from the system's heap. A thread can do only one thing: wait for a lock, and end.

#include "py/mperrno.h"
#include "py/mphal.h"
#include "py/runtime.h"

// A stack cannot be in PSRAM, and no chip has more RAM of its own than this.
enum { LEAST_STACK_BYTES = 4096, MOST_STACK_BYTES = 512 * 1024, TASK_BYTES = 352 };

typedef struct {
    mp_obj_base_t base;
    bool held;
    void *waiting_stack;
} lock_t;

static size_t stack_bytes;
static void *running_stack;  // NULL in the main thread.

static mp_obj_t acquire(mp_obj_t self) {
    lock_t *lock = MP_OBJ_TO_PTR(self);
    if (lock->held) {
        lock->waiting_stack = running_stack;
        running_stack = NULL;
    }
    lock->held = true;
    return mp_const_true;
}
static MP_DEFINE_CONST_FUN_OBJ_1(acquire_obj, acquire);

static mp_obj_t release(mp_obj_t self) {
    lock_t *lock = MP_OBJ_TO_PTR(self);
    lock->held = lock->waiting_stack != NULL;
    if (lock->waiting_stack) {
        system_free(lock->waiting_stack);
        lock->waiting_stack = NULL;
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(release_obj, release);

static const mp_rom_map_elem_t lock_methods[] = {
    {MP_ROM_QSTR(MP_QSTR_acquire), MP_ROM_PTR(&acquire_obj)},
    {MP_ROM_QSTR(MP_QSTR_release), MP_ROM_PTR(&release_obj)},
};
static MP_DEFINE_CONST_DICT(lock_dict, lock_methods);
static MP_DEFINE_CONST_OBJ_TYPE(
    lock_type, MP_QSTR_lock, MP_TYPE_FLAG_NONE, locals_dict, &lock_dict);

static mp_obj_t allocate_lock(void) {
    lock_t *lock = mp_obj_malloc(lock_t, &lock_type);
    lock->held = false;
    lock->waiting_stack = NULL;
    return MP_OBJ_FROM_PTR(lock);
}
static MP_DEFINE_CONST_FUN_OBJ_0(allocate_lock_obj, allocate_lock);

static mp_obj_t stack_size(mp_obj_t bytes) {
    mp_obj_t before = MP_OBJ_NEW_SMALL_INT(stack_bytes);
    stack_bytes = mp_obj_get_int(bytes);
    return before;
}
static MP_DEFINE_CONST_FUN_OBJ_1(stack_size_obj, stack_size);

static mp_obj_t start_new_thread(mp_obj_t function, mp_obj_t no_arguments) {
    size_t bytes = MAX(stack_bytes, LEAST_STACK_BYTES) + TASK_BYTES;
    running_stack = bytes > MOST_STACK_BYTES ? NULL : system_alloc(bytes);
    if (!running_stack) {
        mp_raise_OSError(MP_ENOMEM);
    }
    mp_call_function_0(function);
    if (running_stack) {
        system_free(running_stack);
        running_stack = NULL;
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_2(start_new_thread_obj, start_new_thread);

static const mp_rom_map_elem_t thread_globals[] = {
    {MP_ROM_QSTR(MP_QSTR_allocate_lock), MP_ROM_PTR(&allocate_lock_obj)},
    {MP_ROM_QSTR(MP_QSTR_stack_size), MP_ROM_PTR(&stack_size_obj)},
    {MP_ROM_QSTR(MP_QSTR_start_new_thread), MP_ROM_PTR(&start_new_thread_obj)},
};
DEFINE_MODULE(thread);
MP_REGISTER_MODULE(MP_QSTR__thread, thread_module);
