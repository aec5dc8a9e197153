cmake_minimum_required(VERSION 4.4)
project(depthwise_plugin LANGUAGES CXX)

# On its own, this folder builds against an installed Tempra.
if(NOT TARGET tempra::plugin)
  find_package(tempra REQUIRED)
endif()

# Without a CUDA compiler the kernel has only its CPU function.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 75 90 CACHE STRING "GPU architectures of the plugins")
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
else()
  set_source_files_properties(depthwise.cu PROPERTIES LANGUAGE CXX)
endif()

add_library(depthwise MODULE depthwise.cu)
target_link_libraries(depthwise PRIVATE tempra::plugin)
