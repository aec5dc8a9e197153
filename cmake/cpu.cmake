tempra_layer(cpu tempra_plan hwy::hwy)

# Unoptimised kernels are too slow even for tests, so this layer is optimised whatever the build type.
file(GLOB tempra_simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cpu/simd/*.cpp)
target_compile_options(tempra_cpu PRIVATE -O2)
set_source_files_properties(${tempra_simd_sources} PROPERTIES COMPILE_OPTIONS -O3)
