// MicroPython's settings. All that bear on speed or on the heap are those of ports/esp32, but for
// threads, which are off: their lock is FreeRTOS's work.

#include <alloca.h>
#include <stdint.h>
#include <sys/types.h>

// This level has the cache of map look-ups, the fast path for attributes, and the stack check.
#define MICROPY_CONFIG_ROM_LEVEL (MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES)
#define MICROPY_OPT_COMPUTED_GOTO (1)
#define MICROPY_FLOAT_IMPL (MICROPY_FLOAT_IMPL_FLOAT)
#define MICROPY_LONGINT_IMPL (MICROPY_LONGINT_IMPL_MPZ)
#define MICROPY_ENABLE_GC (1)
#define MICROPY_GC_SPLIT_HEAP (1)
#define MICROPY_GC_SPLIT_HEAP_AUTO (1)
#define MICROPY_EMIT_RV32 (1)
#define MICROPY_PERSISTENT_CODE_LOAD (1)
#define MICROPY_VFS (1)
#define MICROPY_VFS_LFS2 (1)
#define MICROPY_READER_VFS (1)
#define MICROPY_ALLOC_PATH_MAX (128)
#define MICROPY_STACK_CHECK_MARGIN (1024)
#define MICROPY_SCHEDULER_DEPTH (8)
#define MICROPY_ENABLE_EMERGENCY_EXCEPTION_BUF (1)
#define MICROPY_ERROR_REPORTING (MICROPY_ERROR_REPORTING_NORMAL)
#define MICROPY_WARNINGS (1)
#define MICROPY_PY_STR_BYTES_CMP_WARN (1)
#define MICROPY_PY_ALL_INPLACE_SPECIAL_METHODS (1)
#define MICROPY_PY_OS_DUPTERM (1)
#define MICROPY_PY_OS_URANDOM (1)
#define MICROPY_PY_OS_INCLUDEFILE "urandom.h"
#define MICROPY_PY_SYS_PLATFORM "esp32"
#define MICROPY_HW_BOARD_NAME "unicorn"
#define MICROPY_HW_MCU_NAME "RV32IMC"

// There is no REPL.
#define MICROPY_HELPER_REPL (0)
#define MICROPY_PY_BUILTINS_HELP (0)
#define MICROPY_PY_BUILTINS_INPUT (0)
#define MICROPY_PY_SYS_PS1_PS2 (0)

void *system_alloc(size_t size);
void system_free(void *block);
void *commit_native_code(void *code, size_t size, void *relocations);
void wait_for_input(void);

#define MP_PLAT_ALLOC_HEAP(size) system_alloc(size)
#define MP_PLAT_FREE_HEAP(block) system_free(block)
#define MP_PLAT_COMMIT_EXEC(code, size, relocations) commit_native_code(code, size, relocations)
#define MICROPY_INTERNAL_WFE(timeout_ms) wait_for_input()
#define MP_STATE_PORT MP_STATE_VM
#define MP_SSIZE_MAX (0x7fffffff)

typedef int mp_int_t;
typedef unsigned mp_uint_t;
typedef long mp_off_t;
