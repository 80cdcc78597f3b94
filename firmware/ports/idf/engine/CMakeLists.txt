# A component of its own because PlatformIO applies no linker fragment to `main`.
get_filename_component(firmware ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
idf_component_register(
    SRC_DIRS ${firmware}/engine ${firmware}/ports
    INCLUDE_DIRS ${firmware}/engine ${firmware}/ports
    LDFRAGMENTS hot.lf
)
