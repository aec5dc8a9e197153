find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(tempra_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tempra_python PRIVATE tempra_inside)
# A RUNPATH would hide the interpreter's own library path. In a conda environment the system's older libstdc++
# would then be loaded first, and a later `import torch` would fail.
target_link_options(tempra_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(tempra_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY tempra)

# Links beside the module make this folder of the build an importable package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tempra)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${package} tempra/[a-z]* tempra/_*.py)
foreach(entry ${entries})
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
