/* For tests: narrow loads and stores fault where the ESP32's instruction bus would. QEMU itself allows them anywhere,
 * though its core faults on every word that is not aligned. */
    .irp name, l8ui, l16ui, l16si, s8i, s16i
    .macro \name at, as, offset
    modelled "\name \at, \as"
    step model_\name, .L_\at, .L_\as, \offset
    done
    .endm
    .endr
