// `multiply` for the ESP32 and S3, on the MAC16 unit. call.h describes the call.
//
// One MAC16 instruction multiplies two signed halves of words, adds the product, and loads a word.
// So each vector is first packed into halves on the stack, with zeros on both sides. Then a row is
// read as the aligned words that cover it, and its neighbours' bytes meet the zeros. A row that
// starts at an odd entry of its word is half a word out of step with the vector, and has its own
// loop. Nothing is read beyond those words.

#define ENTRIES 0
#define VECTORS 4
#define OUT 8
#define SUMS 12
#define ENTRIES_AT 16
#define VECTOR_AT 20
#define OUT_AT 24
#define ROWS 28
#define COLUMNS 32
#define WIDTH 36
#define BATCH 40
#define PACKED 56
#define VECTOR_ENTRIES 2048  // As in memory.py.
// After the vector: its zeros, a few words that are loaded ahead, and the spilled registers.
#define FRAME ((PACKED + 2 * VECTOR_ENTRIES + 32 + 32 + 15) & -16)

// The first instruction of a loop must lie within one word, which this assembler does not see to.
.macro repeat count, end
    j .Lplaced\@
    .balign 4
    .byte 0
.Lplaced\@:
    loopnez \count, \end
.endm

// In the loops over rows:
//   a2 the row          a3 rows left       a4 the output       a5 a row's bytes
//   a6 a sum's start    a7 0x00FF00FF      a8 the row's words  a9 the vector's words
//   a10 the row's count of words, less one     a11 how far into its first word the row starts
.macro begin_row
    wsr a6, acclo
    extui a11, a2, 0, 2
    sub a8, a2, a11
    add a10, a5, a11
    addi a10, a10, -1
    srli a10, a10, 2
.endm

// A frame's values are not aligned.
.macro end_row again
    add a2, a2, a5
    addi a3, a3, -1
    rsr a11, acclo
    s8i a11, a4, 0
    .irp byte, 1, 2, 3
    srli a11, a11, 8
    s8i a11, a4, \byte
    .endr
    addi a4, a4, 4
    bnez a3, \again
    j next_vector
.endm

// Four 8-bit entries from \word: a13 gets the first and third, and \word the others.
.macro four_entries odd, word
    and a13, \word, a7
    srli \word, \word, 8
    and \word, \word, a7
    .if \odd
    mula.da.hl.ldinc m1, a9, m0, a13
    mula.da.ll.ldinc m0, a9, m1, \word
    mula.da.hh m1, a13
    mula.da.lh m0, \word
    .else
    mula.da.ll.ldinc m1, a9, m0, a13
    mula.da.hl m0, \word
    mula.da.lh.ldinc m0, a9, m1, a13
    mula.da.hh m1, \word
    .endif
.endm

.macro narrow_words odd
    bbsi a10, 0, .Leven\@
    l32i a12, a8, 0
    addi a8, a8, 4
    four_entries \odd, a12
.Leven\@:
    addi a10, a10, 1
    srli a10, a10, 1
    repeat a10, .Lend\@
    l32i a12, a8, 0
    l32i a14, a8, 4
    addi a8, a8, 8
    four_entries \odd, a12
    four_entries \odd, a14
.Lend\@:
.endm

// Two 16-bit entries from \entries, while \next is loaded. m2 and m3 hold the vector in turn.
.macro two_entries odd, entries, next, this, other
    .if \odd
    mula.dd.lh.ldinc \next, a8, \entries, \this
    mula.dd.hl.ldinc \this, a9, \entries, \other
    .else
    mula.dd.ll.ldinc \next, a8, \entries, \this
    mula.dd.hh.ldinc \other, a9, \entries, \this
    .endif
.endm

.macro last_two_entries odd, entries, this, other
    .if \odd
    mula.dd.lh \entries, \this
    mula.dd.hl \entries, \other
    .else
    mula.dd.ll \entries, \this
    mula.dd.hh \entries, \this
    .endif
.endm

.macro wide_words odd
    ldinc m2, a9
    .if \odd
    ldinc m3, a9
    .endif
    srli a11, a10, 1
    repeat a11, .Lend\@
    two_entries \odd, m0, m1, m2, m3
    two_entries \odd, m1, m0, m3, m2
.Lend\@:
    bbci a10, 0, .Llast\@
    two_entries \odd, m0, m1, m2, m3
    last_two_entries \odd, m1, m3, m2
    j wide_done
.Llast\@:
    last_two_entries \odd, m0, m2, m3
.endm

    .text
multiply:
    entry a1, FRAME
    .irp step, 4, 12, 0, 12
    l32i a2, a2, \step
    .endr
    .irp buffer, ENTRIES, VECTORS, OUT, SUMS
    l32i a10, a5, \buffer
    movi a11, 4
    callx8 a2
    s32i a10, a1, \buffer
    .endr
    .irp number, ENTRIES_AT, VECTOR_AT, OUT_AT, ROWS, COLUMNS, WIDTH, BATCH
    l32i a8, a5, \number
    srai a8, a8, 1
    s32i a8, a1, \number
    .endr
    l32i a4, a1, OUT
    l32i a8, a1, OUT_AT
    add a4, a4, a8
    l32i a15, a1, VECTORS
    l32i a8, a1, VECTOR_AT
    addx4 a15, a8, a15
    movi a7, 255
    slli a8, a7, 16
    or a7, a7, a8
    l32i a3, a1, ROWS
    bnez a3, next_vector
done:
    movi a2, 1
    retw

next_vector:
    l32i a8, a1, BATCH
    beqz a8, done
    addi a8, a8, -1
    s32i a8, a1, BATCH

    l32i a5, a1, COLUMNS
    addi a9, a1, PACKED
    srli a10, a5, 3
    repeat a10, 1f
    .irp i, 0, 2, 4, 6
    l32i a11, a15, 4 * \i
    l32i a12, a15, 4 * \i + 4
    s16i a11, a9, 2 * \i
    s16i a12, a9, 2 * \i + 2
    .endr
    addi a15, a15, 32
    addi a9, a9, 16
1:  extui a10, a5, 0, 3
    repeat a10, 1f
    l32i a11, a15, 0
    addi a15, a15, 4
    s16i a11, a9, 0
    addi a9, a9, 2
1:  movi a6, 0
    s32i a6, a1, PACKED - 8
    s32i a6, a1, PACKED - 4
    .irp i, 0, 2, 4
    s16i a6, a9, \i
    .endr

    l32i a2, a1, ENTRIES
    l32i a8, a1, ENTRIES_AT
    add a2, a2, a8
    l32i a3, a1, ROWS
    l32i a8, a1, WIDTH
    addi a8, a8, -1
    beqz a8, narrow
    add a5, a5, a5

// `ldinc` adds 4 to its pointer first.
wide_row:
    begin_row
    addi a8, a8, -4
    ldinc m0, a8
    bnez a11, wide_odd
    addi a9, a1, PACKED - 4
    wide_words 0
wide_done:
    end_row wide_row
wide_odd:
    addi a9, a1, PACKED - 8
    wide_words 1
    j wide_done

narrow:
    l32i a8, a1, SUMS
    l32i a6, a8, 0
    addi a8, a8, 4
    s32i a8, a1, SUMS
    slli a6, a6, 7
    neg a6, a6
narrow_row:
    begin_row
    addi a9, a11, 1
    srli a9, a9, 1
    neg a9, a9
    addx4 a9, a9, a1
    addi a9, a9, PACKED - 4
    ldinc m0, a9
    extui a11, a11, 0, 1
    bnez a11, narrow_odd
    narrow_words 0
narrow_done:
    end_row narrow_row
narrow_odd:
    narrow_words 1
    j narrow_done
