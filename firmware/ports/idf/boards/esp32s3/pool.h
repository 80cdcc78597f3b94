/* Made by esptgpt. The engine's static memory: activations first, then cache and weights. Include it only once. */
#include <stdint.h>

static uint8_t pool[237568] __attribute__((aligned(16)));
