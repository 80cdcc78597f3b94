/* The two instructions of the ESP32 that QEMU's core lacks. */
    .irp name, muluh, mulsh
    .macro \name ar, as, at
    detour "\name \ar, \as, \at"
    wsr \as, excsave2
    wsr \at, excsave3
    call0 model_\name
    rsr a0, excsave1
    rsr \ar, excsave2
    wsr a0, excsave1
    j 9998b
    end_detour
    .endm
    .endr
