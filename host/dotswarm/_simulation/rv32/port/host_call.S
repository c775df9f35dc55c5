// The processor stops and starts only here, with its registers saved on its stack. So RAM alone
// holds a board's whole state, and many boards can take turns on one processor.

    .section .text.host_call, "ax"
    .globl boot, host_call, resume

    .macro saved_registers, operation
    .set offset, 0
    .irp register, ra, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    \operation \register, offset(sp)
    .set offset, offset + 4
    .endr
    .endm

    // What another board left in a register could reach the stack, and mislead the collector.
    .macro clear, registers:vararg
    .irp register, \registers
    li \register, 0
    .endr
    .endm

host_call:
    addi sp, sp, -64
    saved_registers sw
    la t0, mailbox
    sw a0, 0(t0)
    sw a1, 4(t0)
    sw a2, 8(t0)
    sw a3, 12(t0)
    sw sp, 20(t0)
    ecall

resume:
    la t0, mailbox
    lw a0, 16(t0)
    lw sp, 20(t0)
    saved_registers lw
    addi sp, sp, 64
1:  clear a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
    ret

boot:
    la sp, stack_top
    la ra, main
    clear a0, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    j 1b
