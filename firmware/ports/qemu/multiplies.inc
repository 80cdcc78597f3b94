/* The two instructions of the ESP32 that QEMU's core lacks. */
    .irp name, muluh, mulsh
    .macro \name ar, as, at
    modelled "\name \ar, \as, \at"
    step model_\name, .L_\ar, .L_\as, .L_\at
    done
    .endm
    .endr
