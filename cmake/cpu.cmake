tempra_layer(cpu tempra_plan hwy::hwy)

# Unoptimised kernels are too slow even for tests, so this layer is optimised whatever the build type. The code
# says where it wants a fused multiply-add, so arithmetic rounds alike however its passes are combined.
target_compile_options(tempra_cpu PRIVATE -O2 -ffp-contract=off)
file(GLOB tempra_simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cpu/simd/*.cpp)
set_source_files_properties(${tempra_simd_sources} PROPERTIES COMPILE_OPTIONS -O3)

# Highway marks its NEON functions "+crypto", and GCC will not inline them into implicit constructors, which lack the
# mark. No such instruction is used.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set_property(SOURCE ${tempra_simd_sources} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
