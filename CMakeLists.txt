cmake_minimum_required(VERSION 3.22)
project(tempra VERSION 0.1.0 LANGUAGES CXX)

option(TEMPRA_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)

# One library for the folder src/NAME. It may use only the layers and libraries that follow its name.
function(tempra_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(tempra_${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/src/core/error.h)
  set_target_properties(tempra_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(tempra_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(tempra_${name} PUBLIC -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
  target_link_libraries(tempra_${name} PUBLIC ${ARGN})
endfunction()

tempra_layer(core fmt::fmt Threads::Threads)
tempra_layer(onnx tempra_core)
tempra_layer(ir tempra_core)
tempra_layer(lower tempra_onnx tempra_ir)
tempra_layer(simplify tempra_lower)
tempra_layer(passes tempra_ir)
tempra_layer(plan tempra_passes)
include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
tempra_layer(engine tempra_simplify tempra_cpu tempra_cuda)

if(TEMPRA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
