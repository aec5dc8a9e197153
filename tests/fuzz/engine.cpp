// An engine file whose checksum has been made right, so that the rest of it is read.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz/support.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tempra;
  const LoadOptions options{.device = "cpu", .threads = 1, .progress = [](auto&&...) { fuzz::check_time(); }};
  std::string file(fuzz::text_of(data, size));
  fuzz::attempt([&] { load(std::as_bytes(std::span(file)), options); });

  file.resize(size - std::min(size, sizeof(std::uint64_t)));
  const std::uint64_t checksum = XXH3_64bits(file.data(), file.size());
  file.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  fuzz::attempt([&] {
    const Engine engine = load(std::as_bytes(std::span(file)), options);
    engine.serialize();
    fuzz::run_once(engine);
  });
  return 0;
}
