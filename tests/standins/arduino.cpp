// The serial port is standard input and output. The display prints there too, but only what lands on its screen.
#include "arduino.h"

#include <stdio.h>
#include <sys/ioctl.h>

HardwareSerial Serial;

void delay(uint32_t) {}

long random(long) { return 7; }

void HardwareSerial::begin(unsigned long) {}

int HardwareSerial::available() {
    int count = 0;
    ioctl(0, FIONREAD, &count);
    return count;
}

int HardwareSerial::read() { return getchar(); }

size_t HardwareSerial::print(const char *text) { return size_t(printf("%s", text)); }

size_t HardwareSerial::println(const char *text) { return size_t(printf("%s\r\n", text)); }

size_t Adafruit_SSD1306::write(uint8_t byte) {
    if (byte == '\n' || x + 6 > width) x = 0, y += 8;
    if (byte != '\n') x += 6;
    if (byte == '\n' || y + 8 <= height) putchar(byte);
    return 1;
}

int main() {
    setvbuf(stdin, nullptr, _IONBF, 0);
    setvbuf(stdout, nullptr, _IONBF, 0);
    for (setup();;) loop();
}
