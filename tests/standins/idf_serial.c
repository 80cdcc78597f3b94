/* Standard input and output as the UART, or with USB=1 as native USB, or as a character LCD.
 * DEAF=1 is a USB host that sends but does not read. RECEIVE_BYTES overrides the size of the driver's buffer. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "idf.h"

static size_t receive_room[2], usb_send_room;
static unsigned long stalled_ms;

/* Whatever is waiting arrives in one burst. If that overflows the buffer, the bytes just before its end are lost. */
static int receive(bool usb, uint8_t *byte, TickType_t ticks) {
    static uint8_t burst[1 << 16];
    static size_t count, taken;
    static TickType_t asked;
    if (usb != standin_setting("USB", 0)) return 0;
    bool idles = ticks == portMAX_DELAY || xTaskGetTickCount() - asked == 10; /* the port's polling interval */
    asked = xTaskGetTickCount();
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (taken == count && poll(&input, 1, idles) > 0) {
        ssize_t received = read(STDIN_FILENO, burst, sizeof burst);
        if (received <= 0 && idles) {
            fprintf(stderr, "stalled_ms=%lu elapsed_ms=%lu\n", stalled_ms, (unsigned long)asked);
            exit(EXIT_SUCCESS);
        }
        size_t room = (size_t)standin_setting("RECEIVE_BYTES", (long)receive_room[usb]);
        taken = 0;
        count = received > 0 ? (size_t)received : 0;
        if (count > room) {
            burst[room - 1] = burst[count - 1];
            count = room;
        }
    }
    if (taken == count) return 0;
    *byte = burst[taken++];
    return 1;
}

esp_err_t uart_driver_install(int uart, int receive_bytes, int send_bytes, int events, void *queue, int flags) {
    enum { FIFO_BYTES = 128 };
    receive_room[0] = (size_t)receive_bytes;
    bool sound = receive_bytes > FIFO_BYTES && (send_bytes == 0 || send_bytes > FIFO_BYTES);
    return sound && !uart && !events && !queue && !flags ? ESP_OK : ESP_ERR_INVALID_ARG;
}

int uart_read_bytes(int uart, void *bytes, uint32_t count, TickType_t ticks) {
    return uart || !count || !receive_room[0] ? -1 : receive(false, bytes, ticks);
}

int uart_write_bytes(int uart, const void *bytes, size_t count) {
    if (uart || !receive_room[0]) return -1;
    return standin_setting("USB", 0) ? (int)count : (int)write(STDOUT_FILENO, bytes, count);
}

esp_err_t usb_serial_jtag_driver_install(usb_serial_jtag_driver_config_t *config) {
    receive_room[1] = config->rx_buffer_size;
    usb_send_room = config->tx_buffer_size;
    return receive_room[1] > 64 && usb_send_room ? ESP_OK : ESP_ERR_INVALID_ARG;
}

int usb_serial_jtag_read_bytes(void *bytes, uint32_t count, TickType_t ticks) {
    return count ? receive(true, bytes, ticks) : 0;
}

int usb_serial_jtag_write_bytes(const void *bytes, size_t count, TickType_t ticks) {
    if (count > usb_send_room) { /* all or nothing */
        stalled_ms += ticks;
        standin_pass_time(ticks);
        return 0;
    }
    if (standin_setting("USB", 0) && !standin_setting("DEAF", 0)) return (int)write(STDOUT_FILENO, bytes, count);
    usb_send_room -= count;
    return (int)count;
}

esp_err_t i2c_new_master_bus(const i2c_master_bus_config_t *config, i2c_master_bus_handle_t *bus) {
    *bus = NULL;
    return config->clk_source && config->sda_io_num != config->scl_io_num ? ESP_OK : ESP_ERR_INVALID_ARG;
}

esp_err_t i2c_master_bus_add_device(i2c_master_bus_handle_t bus, const i2c_device_config_t *config,
                                    i2c_master_dev_handle_t *device) {
    *device = (i2c_master_dev_handle_t)bus;
    return config->scl_speed_hz ? ESP_OK : ESP_ERR_INVALID_ARG;
}

/* The LCD takes a nibble as its enable pin falls, and a byte is a character if the lowest pin is high. */
esp_err_t i2c_master_transmit(i2c_master_dev_handle_t device, const uint8_t *bytes, size_t count, int milliseconds) {
    enum { CHARACTER = 1, ENABLE = 4 };
    static uint8_t pins, byte, nibbles;
    (void)device;
    (void)milliseconds;
    for (size_t i = 0; i < count; pins = bytes[i++]) {
        if (!(pins & ENABLE) || bytes[i] & ENABLE) continue;
        byte = (uint8_t)(byte << 4 | pins >> 4);
        if (++nibbles % 2 == 0 && pins & CHARACTER && write(STDOUT_FILENO, &byte, 1) != 1) exit(EXIT_FAILURE);
    }
    return ESP_OK;
}
