/* SPDX-License-Identifier: MIT
 * The ESP32's core options, for GCC and binutils ($XTENSA_GNU_CONFIG).
 * The opcode table linked with this has no muluh or mulsh: firmware/ports/qemu/multiplies.inc supplies them. */
#include "xtensa-dynconfig.h"

int plugin_is_GPL_compatible; /* true of this file and of the MIT opcode table linked with it */

const struct xtensa_config_v1 xtensa_config_v1 = {
    .xchal_have_density = 1, .xchal_have_abs = 1, .xchal_have_addx = 1, .xchal_have_l32r = 1,
    .xchal_have_mac16 = 1, .xchal_have_mul16 = 1, .xchal_have_mul32 = 1, .xchal_have_mul32_high = 1,
    .xchal_have_div32 = 1, .xchal_have_nsa = 1, .xchal_have_minmax = 1, .xchal_have_sext = 1, .xchal_have_loops = 1,
    .xchal_have_s32c1i = 1, .xchal_have_release_sync = 1, .xchal_have_booleans = 1, .xchal_have_fp = 1,
    .xchal_have_fp_postinc = 1, .xchal_have_windowed = 1, .xchal_num_aregs = 64,
    .xchal_max_instruction_size = 3, .xchal_inst_fetch_width = 4,
    .xshal_abi = 1, .xthal_abi_windowed = 0, .xthal_abi_call0 = 1,
};
const struct xtensa_config_v2 xtensa_config_v2 = {3, 260003, 260003};
const struct xtensa_config_v3 xtensa_config_v3 = {.xchal_have_clamps = 1};
const char *const xtensa_config_strings[] = {"__XCHAL_HAVE_MAC16=1", "__XCHAL_HAVE_LOOPS=1", 0};
