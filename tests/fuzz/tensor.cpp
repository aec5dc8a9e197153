// The files that `tempra run` takes as inputs.
#include "fuzz/support.h"
#include "tempra/io.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tempra;
  const TensorInfo inputs[] = {{"x", DType::F32, Shape{1, 3, -1, -1}},
                               {"x", DType::U8, Shape{-1, -1, 4}},
                               {"x", DType::F16, Shape{-1, 5}},
                               {"x", DType::BF16}};
  for (const char* extension : {".npy", ".pb", ".png", ".raw"}) {
    const std::filesystem::path path = fuzz::scratch_file(fuzz::text_of(data, size), extension);
    fuzz::attempt([&] { read_input(path, inputs[size % std::size(inputs)]); });
  }
  return 0;
}
