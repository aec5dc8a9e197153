# Each library comes from the system if it is there, and is otherwise fetched at a pinned release.
include(FetchContent)

# Downloads a release from GitHub, and sets `source` to its folder.
function(tempra_fetch name repository release)
  message(STATUS "${name} is not installed: fetching ${repository} ${release}")
  # A subfolder that does not exist keeps FetchContent from adding the project, with its install rules.
  FetchContent_Declare(${name} URL https://github.com/${repository}/archive/${release}.tar.gz SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR folder)
  set(source ${folder} PARENT_SCOPE)
endfunction()

# A compiled library with a CMake package. Options that follow are switched off in a fetched copy.
macro(tempra_package name version repository release)
  find_package(${name} ${version} QUIET CONFIG)
  if(NOT ${name}_FOUND)
    tempra_fetch(${name} ${repository} ${release})
    foreach(option ${ARGN})
      set(${option} OFF CACHE BOOL "" FORCE)
    endforeach()
    add_subdirectory(${source} ${PROJECT_BINARY_DIR}/_deps/${name}-build EXCLUDE_FROM_ALL)
  endif()
endmacro()

# A header-only library, as the target headers::NAME. In its repository the headers are under `folder`.
function(tempra_headers name header repository release folder)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  if(NOT ${name}_INCLUDE_DIR)
    tempra_fetch(${name} ${repository} ${release})
    set(${name}_INCLUDE_DIR ${source}/${folder})
  endif()
  add_library(headers::${name} INTERFACE IMPORTED)
  target_include_directories(headers::${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

find_package(Threads REQUIRED)
tempra_package(fmt 9.1 fmtlib/fmt 12.2.0 FMT_INSTALL)
# fmt/core.h is much lighter than fmt/format.h in Debian's release. The latest declares fmt::format there only on request.
if(NOT fmt_FOUND OR fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
# Some releases do not configure without HWY_ENABLE_INSTALL. EXCLUDE_FROM_ALL drops their install rules anyway.
tempra_package(hwy 1.0.3 google/highway 1.4.0 HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_TESTS)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
tempra_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.8.2 include)
tempra_headers(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.7.2 include)
tempra_headers(json nlohmann/json.hpp nlohmann/json v3.12.0 include)
tempra_headers(xxhash xxhash.h Cyan4973/xxHash v0.8.3 .)
tempra_headers(stb stb_image.h nothings/stb fede005abaf93d9d7f3a679d1999b2db341b360f .)

if(TEMPRA_TESTS)
  tempra_package(GTest 1.12 google/googletest v1.18.0 INSTALL_GTEST)
endif()
