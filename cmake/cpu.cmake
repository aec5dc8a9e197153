tempra_layer(cpu tempra_plan hwy::hwy)

# Unoptimised kernels are too slow even for tests, so this layer is optimised whatever the build type. The code
# says where it wants a fused multiply-add, so arithmetic rounds alike however its passes are combined.
target_compile_options(tempra_cpu PRIVATE -O2 -ffp-contract=off)
file(GLOB tempra_simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cpu/simd/*.cpp)
set_source_files_properties(${tempra_simd_sources} PROPERTIES COMPILE_OPTIONS -O3)
