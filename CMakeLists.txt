# Made by esptgpt. PlatformIO builds the firmware through this file.
cmake_minimum_required(VERSION 3.16)
set(ESPTGPT_CONFIG ${CMAKE_CURRENT_LIST_DIR}/firmware/ports/idf/boards/${IDF_TARGET})
include(firmware/ports/idf/project.cmake)
project(esptgpt)
