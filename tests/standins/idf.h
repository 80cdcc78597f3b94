/* The little of ESP-IDF 5.5 that the port and the examples use. The tests make each of its headers include this. */
#ifndef STANDIN_IDF_H
#define STANDIN_IDF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ 240
#define SOC_USB_SERIAL_JTAG_SUPPORTED 1

typedef int esp_err_t;
enum { ESP_OK, ESP_ERR_INVALID_ARG = 0x102, ESP_ERR_NOT_FOUND = 0x105 };
#define ESP_ERROR_CHECK(call) ((call) == ESP_OK ? (void)0 : __builtin_trap())

void app_main(void);

typedef uint32_t TickType_t;
typedef struct task *TaskHandle_t;
enum { pdTRUE = 1, pdPASS = 1 };
#define portMAX_DELAY ((TickType_t)-1)
#define pdMS_TO_TICKS(milliseconds) ((TickType_t)(milliseconds))
TickType_t xTaskGetTickCount(void);
void vTaskDelay(TickType_t ticks);
TaskHandle_t xTaskGetCurrentTaskHandle(void);
int xTaskCreatePinnedToCore(void (*run)(void *), const char *name, uint32_t stack_bytes, void *argument,
                            unsigned priority, TaskHandle_t *task, int core);
uint32_t ulTaskNotifyTake(int clear, TickType_t ticks);
int xTaskNotifyGive(TaskHandle_t task);

typedef enum {
    ESP_RST_POWERON = 1,
    ESP_RST_SW = 3,
    ESP_RST_PANIC,
    ESP_RST_INT_WDT,
    ESP_RST_TASK_WDT,
    ESP_RST_WDT,
    ESP_RST_BROWNOUT = 9
} esp_reset_reason_t;
esp_reset_reason_t esp_reset_reason(void);
uint32_t esp_cpu_get_cycle_count(void);
uint32_t esp_random(void);
void bootloader_random_enable(void);
void bootloader_random_disable(void);

enum { UART_NUM_0 };
esp_err_t uart_driver_install(int uart, int receive_bytes, int send_bytes, int events, void *queue, int flags);
int uart_read_bytes(int uart, void *bytes, uint32_t count, TickType_t ticks);
int uart_write_bytes(int uart, const void *bytes, size_t count);

typedef struct {
    uint32_t tx_buffer_size, rx_buffer_size;
} usb_serial_jtag_driver_config_t;
esp_err_t usb_serial_jtag_driver_install(usb_serial_jtag_driver_config_t *config);
int usb_serial_jtag_read_bytes(void *bytes, uint32_t count, TickType_t ticks);
int usb_serial_jtag_write_bytes(const void *bytes, size_t count, TickType_t ticks);

enum { MALLOC_CAP_EXEC = 1, MALLOC_CAP_8BIT = 4, MALLOC_CAP_SPIRAM = 1024, MALLOC_CAP_INTERNAL = 2048 };
void *heap_caps_malloc(size_t size, uint32_t capabilities);
void *heap_caps_aligned_alloc(size_t alignment, size_t size, uint32_t capabilities);
void heap_caps_free(void *block);
size_t heap_caps_get_free_size(uint32_t capabilities);
size_t heap_caps_get_largest_free_block(uint32_t capabilities);

typedef struct {
    uint32_t size;
} esp_partition_t;
enum { ESP_PARTITION_TYPE_ANY = 0xFF, ESP_PARTITION_SUBTYPE_ANY = 0xFF };
typedef enum { ESP_PARTITION_MMAP_DATA, ESP_PARTITION_MMAP_INST } esp_partition_mmap_memory_t;
typedef uint32_t esp_partition_mmap_handle_t;
const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label);
esp_err_t esp_partition_mmap(const esp_partition_t *partition, size_t offset, size_t size,
                             esp_partition_mmap_memory_t bus, const void **data, esp_partition_mmap_handle_t *handle);

typedef enum { GPIO_NUM_4 = 4, GPIO_NUM_5 } gpio_num_t;
enum { I2C_CLK_SRC_DEFAULT = 4 };
typedef struct {
    gpio_num_t sda_io_num, scl_io_num;
    int clk_source;
} i2c_master_bus_config_t;
typedef struct {
    uint16_t device_address;
    uint32_t scl_speed_hz;
} i2c_device_config_t;
typedef struct bus *i2c_master_bus_handle_t;
typedef struct device *i2c_master_dev_handle_t;
esp_err_t i2c_new_master_bus(const i2c_master_bus_config_t *config, i2c_master_bus_handle_t *bus);
esp_err_t i2c_master_bus_add_device(i2c_master_bus_handle_t bus, const i2c_device_config_t *config,
                                    i2c_master_dev_handle_t *device);
esp_err_t i2c_master_transmit(i2c_master_dev_handle_t device, const uint8_t *bytes, size_t count, int milliseconds);

/* The stand-in's own: an environment variable as a number, and a pause of simulated time. */
long standin_setting(const char *name, long otherwise);
void standin_pass_time(TickType_t ticks);

#ifdef __cplusplus
}
#endif
#endif
