# A script that writes FILES into the C++ source OUTPUT, as the headers that NVRTC sees.
set(text "#include \"cuda/runtime/nvrtc.h\"\n\nstd::span<const tempra::cuda::Header> tempra::cuda::kernel_headers() {\n")
string(APPEND text "  static constexpr Header kHeaders[] = {\n")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ ${file} contents)
  string(APPEND text "    {\"${name}\", R\"tempra(${contents})tempra\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  };\n  return kHeaders;\n}\n")
