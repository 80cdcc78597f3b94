/* The ESP32-S3's vector instructions that the kernels use, as steps of machine_pie.c. Any other fails to assemble. */
    .macro require_step imm, unit, least, most
    .if (\imm) % \unit || (\imm) < \least || (\imm) > \most
    .error "the immediate \imm is out of range"
    .endif
    .endm

    .macro ee.vld.128.ip qu, as, imm
    require_step \imm, 16, -2048, 2032
    modelled "ee.vld.128.ip \qu, \as"
    step pie_load, .L_\qu, .L_\as, \imm
    done
    .endm

    .macro ee.vld.128.xp qu, as, ad
    modelled "ee.vld.128.xp \qu, \as, \ad"
    step pie_load_by_register, .L_\qu, .L_\as, .L_\ad
    done
    .endm

    .macro ee.vst.128.ip qv, as, imm
    require_step \imm, 16, -2048, 2032
    modelled "ee.vst.128.ip \qv, \as"
    step pie_store, .L_\qv, .L_\as, \imm
    done
    .endm

    .macro ee.ld.accx.ip as, imm
    require_step \imm, 8, -1024, 1016
    modelled "ee.ld.accx.ip \as"
    step pie_load_accx, .L_\as, \imm
    done
    .endm

    .macro ee.zero.accx
    modelled "ee.zero.accx"
    step pie_zero_accx
    done
    .endm

    .macro ee.vldbc.8.ip qu, as, imm
    require_step \imm, 1, 0, 127
    modelled "ee.vldbc.8.ip \qu, \as"
    step pie_broadcast_byte, .L_\qu, .L_\as, \imm
    done
    .endm

    .macro ee.zero.qacc
    modelled "ee.zero.qacc"
    step pie_zero_qacc
    done
    .endm

    .macro qacc_reader name, half, word
    .macro \name ar
    modelled "\name \ar"
    step pie_read_qacc, .L_\ar, \half, \word
    done
    .endm
    .endm

    .irp word, 0, 1, 2, 3, 4
    qacc_reader rur.qacc_l_\word, 0, \word
    qacc_reader rur.qacc_h_\word, 1, \word
    .endr

    .macro rur.accx_0 ar
    modelled "rur.accx_0 \ar"
    step pie_read_accx, .L_\ar
    done
    .endm

    .macro ee.srs.accx au, as, zero
    require_step \zero, 1, 0, 0
    modelled "ee.srs.accx \au, \as"
    step pie_shift_accx, .L_\au, .L_\as
    done
    .endm

    .macro ee.zero.q qa
    modelled "ee.zero.q \qa"
    step pie_xorq, .L_\qa, .L_\qa, .L_\qa
    done
    .endm

    .macro ee.movi.32.q qu, as, lane
    require_step \lane, 1, 0, 3
    modelled "ee.movi.32.q \qu, \as"
    step pie_set_lane, .L_\qu, .L_\as, \lane
    done
    .endm

    .macro ee.movi.32.a qs, au, lane
    require_step \lane, 1, 0, 3
    modelled "ee.movi.32.a \au, \qs"
    step pie_get_lane, .L_\qs, .L_\au, \lane
    done
    .endm

    .macro two_registers name, function
    .macro \name first, second
    modelled "\name \first, \second"
    step \function, .L_\first, .L_\second
    done
    .endm
    .endm

    .macro three_registers name, function
    .macro \name qa, qx, qy
    modelled "\name \qa, \qx, \qy"
    step \function, .L_\qa, .L_\qx, .L_\qy
    done
    .endm
    .endm

/* The forms with a load work on the old values. */
    .macro lanewise name, function
    three_registers \name, \function
    .macro \name\().ld.incp qu, as, qa, qx, qy
    modelled "\name\().ld.incp \qu, \as, \qa, \qx, \qy"
    step \function, .L_\qa, .L_\qx, .L_\qy
    step pie_load, .L_\qu, .L_\as, 16
    done
    .endm
    .endm

    .macro accumulating name, function
    two_registers \name, \function
    .macro \name\().ld.ip qu, as, imm, qx, qy
    require_step \imm, 16, -512, 496
    modelled "\name\().ld.ip \qu, \as, \qx, \qy"
    step \function, .L_\qx, .L_\qy
    step pie_load, .L_\qu, .L_\as, \imm
    done
    .endm
    .macro \name\().ld.xp qu, as, ad, qx, qy
    modelled "\name\().ld.xp \qu, \as, \ad, \qx, \qy"
    step \function, .L_\qx, .L_\qy
    step pie_load_by_register, .L_\qu, .L_\as, .L_\ad
    done
    .endm
    .endm

    two_registers ee.vsl.32, pie_vsl_32
    two_registers ee.vsr.32, pie_vsr_32
    two_registers ee.vunzip.8, pie_vunzip_8
    two_registers ee.vmulas.u8.qacc, pie_vmulas_u8_qacc
    three_registers ee.andq, pie_andq
    three_registers ee.xorq, pie_xorq
    lanewise ee.vadds.s32, pie_vadds_s32
    lanewise ee.vsubs.s32, pie_vsubs_s32
    lanewise ee.vmin.s32, pie_vmin_s32
    lanewise ee.vmax.s32, pie_vmax_s32
    lanewise ee.vmul.s8, pie_vmul_s8
    lanewise ee.vmul.u16, pie_vmul_u16
    accumulating ee.vmulas.s8.accx, pie_vmulas_s8
    accumulating ee.vmulas.s16.accx, pie_vmulas_s16
