/* As on a C3, code lies above 2^30 and data below, where an address is a small integer. */

ENTRY(boot)

SECTIONS {
    . = 0x42000000;
    .code : {
        KEEP(*(.text.host_call))
        *(.text .text.*)
        code_end = .;
        *(.rodata .rodata.* .srodata .srodata.*)
    }

    . = 0x3c000000;
    .data : {
        KEEP(*(.mailbox))
        . = ALIGN(16) + 16K;
        stack_top = .;
        *(.data .data.* .sdata .sdata.*)
    }
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) . = ALIGN(16); system_heap = .; }

    /DISCARD/ : { *(.eh_frame) }
}
