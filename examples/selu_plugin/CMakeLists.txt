cmake_minimum_required(VERSION 4.4)
project(selu_plugin LANGUAGES CXX)

# On its own, this folder builds against an installed Tempra.
if(NOT TARGET tempra::tempra)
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
  set_source_files_properties(kernel.cu PROPERTIES LANGUAGE CXX)
endif()

add_library(selu_formula MODULE formula.cpp)
target_link_libraries(selu_formula PRIVATE tempra::plugin)

add_library(selu_kernel MODULE kernel.cu)
target_link_libraries(selu_kernel PRIVATE tempra::plugin)

add_executable(sample_selu sample.cpp)
target_link_libraries(sample_selu PRIVATE tempra::tempra)
configure_file(lenet.onnx lenet.onnx COPYONLY)
