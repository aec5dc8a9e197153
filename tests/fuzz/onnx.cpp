// A model goes the whole way: it is read, simplified, lowered, planned and run on the CPU.
#include "fuzz/support.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tempra;
  const BuildOptions options{
      .device = "cpu", .threads = 1, .fast = true, .progress = [](auto&&...) { fuzz::check_time(); }};
  fuzz::attempt([&] { fuzz::run_once(build(std::as_bytes(std::span(data, size)), options)); });
  return 0;
}
