/* Assembled ahead of every Xtensa file. A modelled instruction is one jump, so it fits wherever the real one does. */
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .set .L_a\n, \n
    .set .L_q\n, \n
    .endr
    .set .L_sp, 1

/* The section .modelled tells device/disassembly.py what stood there. */
    .macro modelled text
.Lsite\@:
    j .Lstub\@
.Lnext\@:
    .pushsection .modelled, ""
    .word .Lsite\@, .Lstub\@
    .asciz "\text"
    .popsection
    .subsection 1
    .balign 4
.Lstub\@:
    _wsr.excsave1 a0
    _call0 modelled_enter
    .short 0
    .word .Lnext\@
    .endm

    .macro step function, first=0, second=0, third=0, fourth=0
    .word \function
    .short \first, \second, \third, \fourth
    .endm

    .macro done
    .word 0
    .subsection 0
    .endm

    .macro modelled_nop
    modelled "nop"
    done
    .endm
