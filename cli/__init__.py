"""From a text file to a GPT streaming tokens from an ESP32."""
