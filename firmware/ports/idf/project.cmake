# Included by a project's CMakeLists.txt, once that has set ESPTGPT_CONFIG to the folder of generated files.
set(SDKCONFIG_DEFAULTS ${ESPTGPT_CONFIG}/sdkconfig.defaults)
set(EXTRA_COMPONENT_DIRS ${CMAKE_CURRENT_LIST_DIR}/main ${CMAKE_CURRENT_LIST_DIR}/engine)
set(PROJECT_VER 1)

# Leaving out Wi-Fi, Bluetooth and the rest halves the first build.
set(COMPONENTS main esp_psram esptool_py)
if(EXISTS $ENV{IDF_PATH}/components/__pio_env)
    list(APPEND COMPONENTS __pio_env) # PlatformIO reads its compiler flags from this one.
endif()

include($ENV{IDF_PATH}/tools/cmake/project.cmake)
