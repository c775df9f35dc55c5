// Makes a list of calls under qemu-xtensa, then writes a list of buffers to standard output.
//
// The lists are at 0x200000. A call is four words: its code, `self`, the count of arguments and
// their address. A buffer is two: its address and its length. A zero ends each list.

    .text
start:
    movi a7, 1
    slli a7, a7, 21
call:
    l32i a8, a7, 0
    addi a7, a7, 4
    beqz a8, write
    l32i a10, a7, 0
    l32i a11, a7, 4
    movi a12, 0
    l32i a13, a7, 8
    addi a7, a7, 12
    callx8 a8
    j call
write:
    l32i a3, a7, 0
    beqz a3, exit
    l32i a4, a7, 4
    addi a7, a7, 8
    movi a6, 1
    movi a2, 13
    syscall
    j write
exit:
    movi a6, 0
    movi a2, 118
    syscall

// The runtime's two functions, at fixed places: the identity, and an object's value or address.
    .org 0x80
    entry a1, 32
    retw
    .org 0x90
    entry a1, 32
    bbsi a2, 0, small
    l32i a2, a2, 0
    retw
small:
    srai a2, a2, 1
    retw
