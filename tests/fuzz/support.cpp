#include "fuzz/support.h"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <new>

#include "core/interrupt.h"
#include "engine/difference.h"
#include "engine/scratch_folder.h"

// A model may ask for any amount of memory. Here a large request fails, as it would on a small machine.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:alloc_dealloc_mismatch=0";
}

// AddressSanitizer's own would end the process where this throws.
void* operator new(std::size_t size) {
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace tempra::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

Clock::time_point deadline;

// It compares hashes. libFuzzer would copy a text that is compared into its inputs, which messages quote.
bool is_internal(std::string_view message) {
  constexpr std::string_view kEnd = ". Please report this with the model.";
  const std::hash<std::string_view> hash;
  return message.size() >= kEnd.size() && hash(message.substr(message.size() - kEnd.size())) == hash(kEnd);
}

}  // namespace

void check_time() {
  if (Clock::now() > deadline) throw Error("this takes too long");
}

bool attempt(const std::function<void()>& work) {
  deadline = Clock::now() + std::chrono::milliseconds(300);
  try {
    interruptible(check_time, work);
    return true;
  } catch (const Error& error) {
    if (is_internal(error.what())) throw;
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void run_once(const Engine& engine) {
  std::mt19937 random(0);  // a finding must repeat
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : engine.inputs()) {
    Shape shape = input.shape.value_or(Shape{-1, -1});
    for (std::int64_t& length : shape) length = length < 0 ? 3 : length;
    inputs.push_back(engine::random_tensor(input.dtype, shape, random));
  }
  Context context(engine);
  context.set_interrupt_check(check_time);
  context.run(inputs);
}

std::filesystem::path scratch_file(std::string_view contents, const std::string& extension) {
  static const ScratchFolder scratch;
  std::filesystem::path path = scratch.path / ("input" + extension);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace tempra::fuzz
