cmake_minimum_required(VERSION 4.4)
project(upscale LANGUAGES CXX)

# On its own, this folder builds against an installed Tempra.
if(NOT TARGET tempra::tempra)
  find_package(tempra REQUIRED)
endif()

add_executable(upscale upscale.cpp picture.cpp)
target_link_libraries(upscale PRIVATE tempra::tempra)
