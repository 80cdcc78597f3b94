/* Made by esptgpt for esp32c3 (4 MB flash, no PSRAM). */
#ifndef BOARD_CONFIG_H
#define BOARD_CONFIG_H

#define FIRMWARE_VERSION "0.1.0"
#define BOARD_CHIP "esp32c3"
#define BOARD_TWO_CORES 0
#define BOARD_STATIC_BYTES 163840

/* Claimed once at boot: X(kind, bytes) */
#define BOARD_CLAIMED_REGIONS(X) \
    X(ESPTGPT_SRAM, 110592) /* heap SRAM */

/* The windows on the model's partition: X(offset, bytes, words_only) */
#define BOARD_SEGMENTS(X) \
    X(0, 3670016, 0)

#endif
