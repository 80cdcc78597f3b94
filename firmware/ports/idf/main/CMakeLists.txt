get_filename_component(console ${CMAKE_CURRENT_LIST_DIR}/../../../console ABSOLUTE)
idf_component_register(
    SRC_DIRS . ${console}
    PRIV_INCLUDE_DIRS ${ESPTGPT_CONFIG}
    PRIV_REQUIRES bootloader_support engine esp_driver_uart esp_driver_usb_serial_jtag esp_partition
)
