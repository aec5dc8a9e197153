cmake_minimum_required(VERSION 4.4)
project(tempra VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Tempra needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name a newer one in CXX, and use a new build folder.")
endif()

option(TEMPRA_EXAMPLES "Build the examples" ON)
option(TEMPRA_PYTHON "Build the Python package" OFF)
option(TEMPRA_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Only the CPU's vector code gains from -O3, and asks for it.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/dependencies.cmake)

# One library for the folder src/NAME. It may use only the layers and libraries that follow its name.
function(tempra_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(tempra_${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/src/core/error.h)
  set_target_properties(tempra_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(tempra_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(tempra_${name} PUBLIC -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
  target_compile_options(tempra_${name} PRIVATE -fno-semantic-interposition)
  target_link_libraries(tempra_${name} PUBLIC ${ARGN})
endfunction()

tempra_layer(core fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
tempra_layer(onnx tempra_core headers::protozero)
tempra_layer(ir tempra_core)
tempra_layer(plugins tempra_onnx tempra_ir)
tempra_layer(lower tempra_plugins)
tempra_layer(simplify tempra_lower)
tempra_layer(passes tempra_ir)
tempra_layer(plan tempra_passes headers::xxhash)
include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
tempra_layer(engine tempra_simplify tempra_cpu tempra_cuda headers::json headers::stb)
set_source_files_properties(src/engine/engine.cpp PROPERTIES COMPILE_DEFINITIONS TEMPRA_VERSION="${PROJECT_VERSION}")

include(cmake/library.cmake)
if(TEMPRA_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

if(TEMPRA_EXAMPLES)
  add_subdirectory(examples/upscale)
  add_subdirectory(examples/selu_plugin)
  add_subdirectory(examples/depthwise_plugin)
endif()

if(TEMPRA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
