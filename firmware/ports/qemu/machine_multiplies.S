/* The upper half of EXCSAVE2 times EXCSAVE3, into the first, for multiplies.inc. These are too frequent to go the
 * way of the other models. Both take the same number of instructions, and MISC0 counts their uses. */
    .macro upper_half to, from, signed
    .if \signed
    srai \to, \from, 16
    .else
    extui \to, \from, 16, 16
    .endif
    .endm

    .macro multiply name, signed
    .global \name
    .balign 4
\name:
    xsr a2, excsave2; xsr a3, excsave3; wsr a4, excsave4; wsr a5, excsave5; wsr a6, excsave6
    mul16u a4, a2, a3
    extui a4, a4, 16, 16
    upper_half a5, a2, \signed
    extui a6, a3, 0, 16
    mull a6, a5, a6
    add a4, a4, a6 /* upper times lower, and the carry */
    upper_half a3, a3, \signed
    extui a2, a2, 0, 16
    mull a2, a2, a3
    extui a6, a4, 0, 16
    add a2, a2, a6 /* lower times upper, and the carry */
    mull a3, a5, a3
    upper_half a4, a4, \signed
    upper_half a2, a2, \signed
    add a2, a2, a3
    add a2, a2, a4
    rsr a3, misc0; addi a3, a3, 1; wsr a3, misc0
    xsr a2, excsave2; rsr a3, excsave3; rsr a4, excsave4; rsr a5, excsave5; rsr a6, excsave6
    ret
    .endm

    .text
    multiply model_muluh, 0
    multiply model_mulsh, 1
