/* Made by esptgpt for esp32s3 (4 MB flash, no PSRAM). */
#ifndef BOARD_CONFIG_H
#define BOARD_CONFIG_H

#define FIRMWARE_VERSION "0.1.0"
#define BOARD_CHIP "esp32s3"
#define BOARD_TWO_CORES 1
#define BOARD_STATIC_BYTES 237568

/* Claimed once at boot: X(kind, bytes) */
#define BOARD_CLAIMED_REGIONS(X) \
    X(ESPTGPT_SRAM, 53248) /* heap SRAM */ \
    X(ESPTGPT_SRAM, 29696) /* spare cache */

/* The windows on the model's partition: X(offset, bytes, words_only) */
#define BOARD_SEGMENTS(X) \
    X(0, 3670016, 0)

#endif
