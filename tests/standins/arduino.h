// The little of Arduino and Adafruit's display library that the examples use.
#pragma once

#include <stddef.h>
#include <stdint.h>

void setup();
void loop();
void delay(uint32_t milliseconds);
long random(long limit);

extern struct HardwareSerial {
    void begin(unsigned long baud);
    int available();
    int read();
    size_t print(const char *text);
    size_t println(const char *text = "");
} Serial;

enum { SSD1306_WHITE = 1, SSD1306_SWITCHCAPVCC = 2 };

class Adafruit_SSD1306 {
  public:
    Adafruit_SSD1306(uint8_t width, uint8_t height) : width(width), height(height) {}
    bool begin(uint8_t, uint8_t) { return true; }
    void clearDisplay() {}
    void display() {}
    void setTextColor(uint16_t) {}
    void setCursor(int16_t left, int16_t top) { x = left, y = top; }
    int16_t getCursorX() const { return x; }
    int16_t getCursorY() const { return y; }
    size_t write(uint8_t byte);

  private:
    int16_t width, height, x = 0, y = 0;
};
