/* The firmware on a real board. The console runs in ESP-IDF's main task, which is pinned to core 0. */
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

#include "bootloader_random.h"
#include "esp_cpu.h"
#include "esp_random.h"
#include "esp_system.h"
#include "idf_port.h"
#include "sdkconfig.h"

static uint32_t boot_entropy;

uint32_t port_ticks(void) { return esp_cpu_get_cycle_count(); }

uint32_t port_entropy(void) { return boot_entropy ^ esp_random(); }

/* The watchdog is fed by each core's idle task. Two ticks are at least one whole tick, in which the other core stops
 * spinning and idles too. This costs 0.2% of the time. */
void port_yield(void) {
    static TickType_t rested;
    if (xTaskGetTickCount() - rested < pdMS_TO_TICKS(1000)) return;
    vTaskDelay(2);
    rested = xTaskGetTickCount();
}

/* ESP_RST_WDT is no sign of a crash: early ESP32s start that way, and esptool leaves download mode by it. */
static const char *reset_reason(void) {
    switch (esp_reset_reason()) {
    case ESP_RST_POWERON: return "power";
    case ESP_RST_SW: return "software";
    case ESP_RST_PANIC: return "panic";
    case ESP_RST_INT_WDT:
    case ESP_RST_TASK_WDT: return "watchdog";
    case ESP_RST_BROWNOUT: return "brownout";
    default: return "other";
    }
}

void app_main(void) {
    static port_t port = {.name = "idf", .ticks_per_second = CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ * 1000000};
    port.reset = reset_reason();

    /* With the radio off, the random number generator needs the ADC's noise. */
    bootloader_random_enable();
    boot_entropy = esp_random();
    bootloader_random_disable();

    idf_open_serial();
    idf_start_second_core(&port);
    idf_map_model(&port);
    idf_claim_memory(&port); /* last, since the others allocate a little too */
    console_run(&port);
}
