// Start-up: gives MicroPython its first heap and its files, and runs boot.py and main.py.

#include "py/builtin.h"
#include "py/compile.h"
#include "py/cstack.h"
#include "py/gc.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "shared/runtime/gchelper.h"

enum { STACK_BYTES = 16 * 1024, FIRST_HEAP_BYTES = 64 * 1024 };

extern char stack_top[];
void mount_files(void);

volatile struct mailbox mailbox __attribute__((section(".mailbox")));
static char first_heap[FIRST_HEAP_BYTES] __attribute__((aligned(16)));

static NORETURN void reset(void) {
    for (;;) {
        host_call(CALL_RESET, 0, 0, 0);
    }
}

static void run_file(const char *path) {
    if (mp_import_stat(path) == MP_IMPORT_STAT_FILE) {
        mp_lexer_t *lexer = mp_lexer_new_from_file(qstr_from_str(path));
        mp_parse_compile_execute(lexer, MP_PARSE_FILE_INPUT, mp_globals_get(), mp_locals_get());
    }
}

int main(void) {
    mailbox.names = (uintptr_t)&MP_STATE_VM(last_pool);
    mp_cstack_init_with_top(stack_top, STACK_BYTES);
    gc_init(first_heap, first_heap + FIRST_HEAP_BYTES);
    mp_init();
    nlr_buf_t handler;
    if (nlr_push(&handler) == 0) {
        mp_obj_list_append(mp_sys_path, MP_OBJ_NEW_QSTR(qstr_from_str("/lib")));
        mount_files();
        gc_collect();
        run_file("boot.py");
        run_file("main.py");
    } else {
        mp_obj_print_exception(&mp_plat_print, handler.ret_val);
    }
    reset();
}

void gc_collect(void) {
    gc_collect_start();
    gc_helper_collect_regs_and_stack();
    gc_collect_end();
    mailbox.resumed_at += mailbox.collector_pause;
}

void nlr_jump_fail(void *exception) {
    reset();
}
