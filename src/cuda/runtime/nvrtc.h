#pragma once

#include <span>
#include <string>

namespace tempra::cuda {

/// A file of src/cuda/kernels, as CMake embedded it.
struct Header {
  const char* name;
  const char* text;
};
std::span<const Header> kernel_headers();

/// Opens NVRTC. Throws, saying how to get it, if it is missing.
void open_nvrtc();

/// All that decides the cubin besides `source`: the flags, and a digest of the headers.
std::string describe_compilation(int architecture);

/// The cubin of `source`, which may include the kernel headers. Any thread may call it.
std::string compile(const std::string& source, int architecture);

}  // namespace tempra::cuda
