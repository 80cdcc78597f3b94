/* For tests: every load and store faults where the ESP32's instruction bus would. QEMU itself allows anything. */
    .macro checked name, function, bytes, signed=0
    .macro \name at, as, offset
    modelled "\name \at, \as, \offset"
    step \function, .L_\at, .L_\as, \offset, \bytes * (1 - 2 * \signed)
    done
    .endm
    .endm

    checked l8ui, model_load, 1
    checked l16ui, model_load, 2
    checked l16si, model_load, 2, 1
    checked l32i, model_load, 4
    checked l32i.n, model_load, 4
    checked s8i, model_store, 1
    checked s16i, model_store, 2
    checked s32i, model_store, 4
    checked s32i.n, model_store, 4
