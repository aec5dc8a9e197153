# The harness that holds passes and back ends to the reference evaluator.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tempra_test_support STATIC ${support_sources})
target_include_directories(tempra_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tempra_test_support PUBLIC tempra_plan GTest::gtest)

# One program, NAME_test, for the tests in the folder NAME.
function(tempra_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(sources)
    add_executable(${name}_test ${sources})
    target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE $<TARGET_NAME_IF_EXISTS:tempra_${name}> ${ARGN} GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

tempra_test(core)
tempra_test(onnx)
tempra_test(ir)
tempra_test(lower)
tempra_test(simplify)
tempra_test(passes tempra_test_support)
tempra_test(plan tempra_test_support)
tempra_test(cpu tempra_test_support)
tempra_test(cuda tempra_test_support)
tempra_test(backends tempra_test_support tempra_cpu tempra_cuda)
tempra_test(engine)

# Libraries that the Python tests load.
add_library(test_kernels MODULE plugins/kernels.cpp)
target_compile_options(test_kernels PRIVATE -O0 -Wall -Wextra)
target_link_libraries(test_kernels PRIVATE tempra::plugin ${CMAKE_DL_LIBS})

if(TEMPRA_NVTX_INCLUDE_DIR)
  add_library(nvtx_listener MODULE plugins/nvtx_listener.cpp)
  target_include_directories(nvtx_listener SYSTEM PRIVATE ${TEMPRA_NVTX_INCLUDE_DIR})
endif()

add_subdirectory(fuzz)
