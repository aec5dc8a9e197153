// What users type: each line of the input is one word of a command line.
#include "cli/arguments.h"
#include "cli/exec/flags.h"
#include "engine/device.h"
#include "engine/signature.h"
#include "fuzz/support.h"
#include "tempra/simplify.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tempra;
  const std::vector<TensorInfo> inputs = {{"a", DType::F32, Shape{-1, 3, -1, -1}}, {"b:0", DType::I64}};
  const std::vector<std::string> words = cli::split(fuzz::text_of(data, size), '\n');
  fuzz::attempt([&] { engine::parse_device(words[0]); });
  fuzz::attempt([&] { parse_precision(words[0]); });
  fuzz::attempt([&] { cli::EngineArguments{.io_types = words}.parse(); });
  fuzz::attempt([&] { engine::complete_shapes(inputs, cli::parse_shapes(words[0])); });
  fuzz::attempt([&] { parse_sizes(fuzz::scratch_file(fuzz::text_of(data, size), ".txt")); });
  fuzz::attempt([&] {
    const cli::exec::Flags flags(words);
    flags.number("duration", 0);
    flags.pairs("loadInputs");
    engine::complete_shapes(inputs, flags.shapes("shapes", inputs));
  });
  return 0;
}
