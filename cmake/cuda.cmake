# The CUDA back end needs only two headers: the driver and NVRTC are opened at run time.
option(TEMPRA_CUDA "Build the CUDA back end if its headers are found" ON)

set(cuda_hints $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(Python_EXECUTABLE)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(sys.path), end='')"
                  OUTPUT_VARIABLE python_path ERROR_QUIET)
  foreach(folder IN LISTS python_path)
    list(APPEND cuda_hints ${folder}/nvidia/cu13/include ${folder}/nvidia/cuda_runtime/include
         ${folder}/nvidia/cuda_nvrtc/include ${folder}/nvidia/nvtx/include)
  endforeach()
endif()
find_path(TEMPRA_CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_hints})
find_path(TEMPRA_NVRTC_INCLUDE_DIR nvrtc.h HINTS ${cuda_hints})
# With this header, runs and layers are NVTX ranges.
find_path(TEMPRA_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${cuda_hints})
if(TEMPRA_NVTX_INCLUDE_DIR AND NOT TEMPRA_NVTX_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  set_source_files_properties(src/core/trace.cpp PROPERTIES COMPILE_OPTIONS -isystem${TEMPRA_NVTX_INCLUDE_DIR})
endif()
if(TEMPRA_CUDA_INCLUDE_DIR)
  file(STRINGS ${TEMPRA_CUDA_INCLUDE_DIR}/cuda.h cuda_is_recent REGEX "^#define CUDA_VERSION (1[2-9]|[2-9][0-9])[0-9][0-9][0-9]")
endif()

tempra_layer(cuda tempra_plan ${CMAKE_DL_LIBS})
set(absent ${PROJECT_SOURCE_DIR}/src/cuda/absent.cpp)
if(NOT (TEMPRA_CUDA AND cuda_is_recent AND TEMPRA_NVRTC_INCLUDE_DIR))
  if(SKBUILD AND TEMPRA_CUDA)
    message(FATAL_ERROR "A wheel holds the CUDA back end, but cuda.h and nvrtc.h of CUDA 12 or later were not found. "
                        "Install the build requirements of pyproject.toml, or pass -C cmake.define.TEMPRA_CUDA=OFF.")
  endif()
  message(STATUS "Building for the CPU only: the CUDA back end needs cuda.h and nvrtc.h of CUDA 12 or later")
  set_target_properties(tempra_cuda PROPERTIES SOURCES ${absent})
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/*)
list(APPEND kernels ${PROJECT_SOURCE_DIR}/src/ir/scalar.h)
set(embedded ${PROJECT_BINARY_DIR}/kernel_headers.cpp)
add_custom_command(OUTPUT ${embedded}
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   DEPENDS ${kernels} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   COMMENT "Embedding the CUDA kernels" VERBATIM)
get_target_property(cuda_sources tempra_cuda SOURCES)
list(REMOVE_ITEM cuda_sources ${absent})
set_target_properties(tempra_cuda PROPERTIES SOURCES "${cuda_sources};${embedded}")
target_include_directories(tempra_cuda SYSTEM PRIVATE ${TEMPRA_CUDA_INCLUDE_DIR} ${TEMPRA_NVRTC_INCLUDE_DIR})
