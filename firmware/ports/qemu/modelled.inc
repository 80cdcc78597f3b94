/* Assembled ahead of every Xtensa file: the makings of macros for instructions that QEMU lacks. */
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .set .L_a\n, \n
    .set .L_q\n, \n
    .endr
    .set .L_sp, 1

/* Leaves six bytes in the instruction's place, few enough for a hardware loop: a jump to what follows the macro, and
 * at label 9998 a way back that restores a0 and may end such a loop. The section .modelled tells
 * device/disassembly.py what stood there. */
    .macro detour text
9996:
    j 9997f
9998:
    rsr a0, excsave1
    .pushsection .modelled, ""
    .word 9996b, 9998b, 9997f, 9999f
    .asciz "\text"
    .popsection
    .subsection 1
    .balign 4
9997:
    wsr a0, excsave1
    .endm

    .macro end_detour
9999:
    .subsection 0
    .endm

/* An instruction as a list of steps in C, for modelled_run. */
    .macro modelled text
    detour "\text"
    call0 modelled_enter
    .short 0
    .word 9998b
    .endm

    .macro step function, first=0, second=0, third=0, fourth=0
    .word \function
    .short \first, \second, \third, \fourth
    .endm

    .macro done
    .word 0
    end_detour
    .endm
