/* Reset, exceptions and the way into a modelled instruction, for the call0 ABI. */
    .section .start, "ax"
vectors:
    .org 0x300 /* any exception or level-1 interrupt in kernel mode */
    j exception

    .text
    .global _start, modelled_enter
    .balign 4
_start:
    movi a2, vectors
    wsr a2, vecbase
    movi a2, 0 /* hardware loops do not run until PS.EXCM is cleared */
    wsr a2, ps
    movi a2, 1
    wsr a2, cpenable
    rsync
    movi sp, stack_top
    call0 machine_start

exception:
    wsr a2, excsave1
    rsr a2, exccause
    bnei a2, 4, 1f /* the timer has ended a sleep */
    movi a2, 0
    wsr a2, intenable
    rsr a2, excsave1
    rfe
1:  movi a2, cause
    rsr a3, epc1
    rsr a4, excvaddr
    call0 machine_fault

/* A detour of modelled.inc has put a0 in EXCSAVE1 and called this, so its description follows the return address. */
#define EACH_REGISTER(op) .irp n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; op a\n, sp, 4 * \n; .endr
#define SAVE(name, offset) rsr a2, name; s32i a2, sp, offset
#define RESTORE(name, offset) l32i a2, sp, offset; wsr a2, name
    .balign 4
modelled_enter:
    wsr sp, excsave2
    movi sp, frame /* a cpu_t, with the model's stack below it */
    EACH_REGISTER(s32i)
    SAVE(excsave1, 0); SAVE(excsave2, 4); SAVE(sar, 64); SAVE(acclo, 68); SAVE(acchi, 72)
    mov a2, sp
    addi a3, a0, 2
    call0 modelled_run
    mov a0, a2
    RESTORE(excsave1, 0); RESTORE(sar, 64); RESTORE(acclo, 68); RESTORE(acchi, 72)
    EACH_REGISTER(l32i)
    l32i sp, sp, 4
    ret

    .section .rodata
cause:
    .asciz "exception"
    .bss
    .balign 16
    .space 1024
frame:
    .space 80
