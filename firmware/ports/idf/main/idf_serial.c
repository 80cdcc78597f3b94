/* The UART and, where the chip has it, native USB. Output goes to whichever spoke last, and until then to both. */
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

#include "driver/uart.h"
#include "idf_port.h"
#include "soc/soc_caps.h"

enum { RECEIVE_BYTES = 2304 }; /* more than the console's longest line */
enum { POLL_MS = 10 };

static enum { NOBODY, BY_UART, BY_USB } speaker;

#if SOC_USB_SERIAL_JTAG_SUPPORTED
#include "driver/usb_serial_jtag.h"

enum { USB_SEND_BYTES = 1024, USB_PATIENCE_MS = 250 };

static void usb_open(void) {
    usb_serial_jtag_driver_config_t config = {.tx_buffer_size = USB_SEND_BYTES, .rx_buffer_size = RECEIVE_BYTES};
    ESP_ERROR_CHECK(usb_serial_jtag_driver_install(&config));
}

static bool usb_read(uint8_t *byte) { return usb_serial_jtag_read_bytes(byte, 1, 0) == 1; }

/* USB only drains while a host reads. After one wait in vain, output is dropped until there is room again. */
static void usb_write(const char *bytes, size_t count) {
    static bool stalled;
    bool waits = speaker == BY_USB && !stalled;
    stalled = usb_serial_jtag_write_bytes(bytes, count, waits ? pdMS_TO_TICKS(USB_PATIENCE_MS) : 0) == 0;
}
#else
#define usb_open() (void)0
#define usb_read(byte) false
#define usb_write(bytes, count) (void)0
#endif

/* ESP-IDF has set up the pins and the baud rate for its own log. Without flow control a UART always drains. */
void idf_open_serial(void) {
    ESP_ERROR_CHECK(uart_driver_install(UART_NUM_0, RECEIVE_BYTES, 0, 0, NULL, 0));
    usb_open();
}

int port_read(bool wait) {
    for (int waited = 0;; waited += POLL_MS) {
        uint8_t byte;
        bool by_uart = uart_read_bytes(UART_NUM_0, &byte, 1, 0) == 1;
        if (by_uart || usb_read(&byte)) {
            /* An unpowered USB-to-UART bridge holds its line low, which reads as a zero byte. */
            if (byte) speaker = by_uart ? BY_UART : BY_USB;
            port_yield(); /* a flood of input must not starve the watchdog either */
            return byte;
        }
        if (!wait || waited >= PORT_WAIT_MS) return PORT_NOTHING;
        vTaskDelay(pdMS_TO_TICKS(POLL_MS));
    }
}

void port_write(const char *bytes, size_t count) {
    if (speaker != BY_USB) uart_write_bytes(UART_NUM_0, bytes, count);
    if (speaker != BY_UART) usb_write(bytes, count);
}
