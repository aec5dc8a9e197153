# libtempra, which holds every layer, and the command on top of it.

set(layers core onnx ir lower simplify passes plan cpu cuda engine)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:tempra_\\1>" OUTPUT_VARIABLE objects)
add_library(tempra SHARED ${objects})
add_library(tempra::tempra ALIAS tempra)
target_link_libraries(tempra PRIVATE tempra_engine)
target_link_options(tempra PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
                                   LINKER:-Bsymbolic-functions)
target_include_directories(tempra PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tempra PUBLIC cxx_std_20)

# The command and the Python module are released with the library, so they may use its inner headers too.
add_library(tempra_inside INTERFACE)
target_include_directories(tempra_inside INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(tempra_inside INTERFACE $<TARGET_PROPERTY:tempra_core,INTERFACE_COMPILE_OPTIONS>)
target_link_libraries(tempra_inside INTERFACE tempra fmt::fmt)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.cpp)
add_executable(tempra_cli ${sources})
target_link_libraries(tempra_cli PRIVATE tempra_inside headers::cli11 headers::json)
set_target_properties(tempra_cli PROPERTIES OUTPUT_NAME tempra RUNTIME_OUTPUT_DIRECTORY bin)
