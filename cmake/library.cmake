# libtempra, which holds every layer, and the commands on top of it.

set(layers core onnx ir plugins lower simplify passes plan cpu cuda engine)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:tempra_\\1>" OUTPUT_VARIABLE objects)
add_library(tempra SHARED ${objects})
add_library(tempra::tempra ALIAS tempra)
target_link_libraries(tempra PRIVATE tempra_engine)
target_link_options(tempra PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
                                   LINKER:-Bsymbolic-functions)
target_include_directories(tempra PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tempra PUBLIC cxx_std_20)

# What a plugin library builds with. It needs only headers.
add_library(tempra_plugin_headers INTERFACE)
add_library(tempra::plugin ALIAS tempra_plugin_headers)
set_target_properties(tempra_plugin_headers PROPERTIES EXPORT_NAME plugin)
target_include_directories(tempra_plugin_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                           $<INSTALL_INTERFACE:include>)
target_compile_features(tempra_plugin_headers INTERFACE cxx_std_17)

# The commands and the Python module are released with the library, so they may use its inner headers too.
add_library(tempra_inside INTERFACE)
target_include_directories(tempra_inside INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(tempra_inside INTERFACE $<TARGET_PROPERTY:tempra_core,INTERFACE_COMPILE_OPTIONS>)
target_link_libraries(tempra_inside INTERFACE tempra fmt::fmt)

# The files that both commands use.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(tempra_commands STATIC ${sources})
target_link_libraries(tempra_commands PUBLIC tempra_inside headers::cli11 headers::json Threads::Threads)

add_executable(tempra_cli ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
target_link_libraries(tempra_cli PRIVATE tempra_commands)
set_target_properties(tempra_cli PROPERTIES OUTPUT_NAME tempra RUNTIME_OUTPUT_DIRECTORY bin)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/exec/*.cpp)
add_executable(tempra_exec ${sources})
target_link_libraries(tempra_exec PRIVATE tempra_commands)
set_target_properties(tempra_exec PROPERTIES OUTPUT_NAME tempra-exec RUNTIME_OUTPUT_DIRECTORY bin)
