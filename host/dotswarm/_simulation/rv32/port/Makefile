# MicroPython for a bare RV32IMC processor, the counter that unicorn calls, and the host's littlefs.
# tools/build_rv32.py runs this in a copy of the folder, with TOP set to MicroPython's source.

CROSS_COMPILE = riscv64-unknown-elf-
include $(TOP)/py/mkenv.mk
include $(TOP)/py/py.mk

# The ESP32 port builds all of MicroPython at -O2, without assertions. ESP-IDF forbids jump tables.
CSUPEROPT =
CFLAGS += -O2 -DNDEBUG -fno-jump-tables -fno-tree-switch-conversion
CFLAGS += -march=rv32imc -mabi=ilp32 --specs=picolibc.specs -std=gnu17 -Wall
CFLAGS += -ffunction-sections -fdata-sections -I. -I$(TOP) -I$(BUILD)
LITTLEFS_FLAGS = -DLFS2_NO_MALLOC -DLFS2_NO_DEBUG -DLFS2_NO_WARN -DLFS2_NO_ERROR -DLFS2_NO_ASSERT
CFLAGS += $(LITTLEFS_FLAGS) -DFFCONF_H=\"lib/oofatfs/ffconf.h\"  # modvfs.c includes FAT's header.

SRC_C = main.c system_heap.c thread.c hal.c partition.c machine.c wifi.c espnow.c replay.c
SRC_C += $(addprefix extmod/, modbinascii.c modhashlib.c modjson.c modos.c modselect.c modtime.c)
SRC_C += extmod/moductypes.c extmod/os_dupterm.c extmod/vfs.c extmod/vfs_reader.c lib/uzlib/crc32.c
SRC_C += extmod/modvfs.c extmod/vfs_blockdev.c extmod/vfs_lfs.c
SRC_C += $(addprefix shared/runtime/, gchelper_generic.c stdout_helpers.c sys_stdio_mphal.c)
SRC_C += shared/libc/string0.c  # Its memcpy moves words, as the chip's ROM does.
SRC_QSTR += $(SRC_C)
LITTLEFS = lib/littlefs/lfs2.c lib/littlefs/lfs2_util.c
OBJ = $(PY_CORE_O) $(addprefix $(BUILD)/, $(SRC_C:.c=.o) $(LITTLEFS:.c=.o) host_call.o)

# SHA-256's compression function must keep its own symbol, to be left out of the count.
$(BUILD)/extmod/modhashlib.o: CFLAGS += -fno-inline-functions -fno-partial-inlining
$(BUILD)/shared/libc/string0.o: CFLAGS += -ffreestanding -fno-tree-loop-distribute-patterns

all: image/code.bin image/data.bin image/symbols.txt image/counter.so image/volume.so

# Debian has no libraries for RV32IMC. Those for RV32IM run the same instructions, uncompressed.
$(BUILD)/port.elf: $(OBJ) memory.ld
	$(CC) -march=rv32im -mabi=ilp32 --specs=picolibc.specs -nostartfiles -T memory.ld \
	    -Wl,--gc-sections -o $@ $(OBJ) -lm

image/code.bin image/data.bin: image/%.bin: $(BUILD)/port.elf | image
	$(OBJCOPY) -O binary -j .$* $< $@

image/symbols.txt: $(BUILD)/port.elf | image
	$(CROSS_COMPILE)nm --numeric-sort --defined-only $< > $@

image/counter.so: counter.c mailbox.h | image
	cc -O2 -Wall -shared -fPIC -o $@ $<

image/volume.so: volume.c mailbox.h | image
	cc -O2 -Wall -shared -fPIC $(LITTLEFS_FLAGS) -I$(TOP)/lib/littlefs -o $@ $< \
	    $(addprefix $(TOP)/, $(LITTLEFS))

image:
	mkdir $@

include $(TOP)/py/mkrules.mk
