#include "cuda/runtime/launch.h"

#include <algorithm>
#include <climits>

#include "core/dtype.h"

namespace tempra::cuda {
namespace {

// The fields that follow the tensor maps: `eager` and `backwards`, the Fault, and then the arguments.
enum Field : std::uint8_t { kManner, kFaultFlag, kFaultCode, kArguments };

std::uint64_t bits_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

void encode(CUtensorMap* to, const TensorMap& map, DType type, void* address) {
  cuuint64_t shape[4] = {}, strides[4] = {};
  cuuint32_t box[4] = {}, steps[4] = {1, 1, 1, 1};
  int lower[2] = {}, upper[2] = {};
  const auto rank = static_cast<cuuint32_t>(map.shape.size());
  std::uint64_t bytes = 0;
  for (cuuint32_t i = 0; i < rank; ++i) {
    shape[i] = map.shape[i].value();
    strides[i] = map.strides[i].value() * size_of(type);
    bytes += (shape[i] - 1) * strides[i];
  }
  std::ranges::copy(map.box, box);
  for (std::size_t i = 0; i < map.steps.size(); ++i) {
    steps[i + 1] = map.steps[i];
    lower[i] = static_cast<int>(map.lower[i].value());
    upper[i] = static_cast<int>(map.upper[i].value());
  }
  const CUtensorMapDataType element = type != DType::F32 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                      : map.rounds       ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                                         : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const auto with_options = [&](auto function, auto... geometry) {
    check(function(to, element, rank, address, shape, strides + 1, geometry..., steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describing a tensor");
  };
  if (map.steps.empty()) {
    with_options(driver().cuTensorMapEncodeTiled, box);
  } else {
    with_options(driver().cuTensorMapEncodeIm2col, lower, upper, box[0], box[1]);
  }
  // Drivers up to CUDA 13.1 set a bit that lets the hardware read past the end of a tensor under 128 KiB.
  if (driver().version <= 13010 && bytes < 128 * 1024)
    reinterpret_cast<std::uint64_t*>(to)[1] &= ~(1ULL << 21);
}

}  // namespace

Loaded::Loaded(std::string name, Recipe recipe, const Work& work, Modules& modules, Weights& weights)
    : label(std::move(name)), scratch_bytes(recipe.scratch_bytes) {
  for (Kernel& kernel : recipe.kernels) {
    Part part{{}, modules.load(kernel)};
    for (const Argument& argument : kernel.arguments) {
      const auto* pointer = std::get_if<Pointer>(&argument);
      const auto* packed = std::get_if<Packed>(&argument);
      const bool constant =
          pointer != nullptr && work.buffers[pointer->buffer].kind == plan::Buffer::Kind::Constant;
      part.weights.push_back(packed != nullptr ? weights.packed(*packed)
                             : constant        ? weights.plain(pointer->buffer)
                                               : nullptr);
    }
    kernel.source = {};
    part.kernel = std::move(kernel);
    parts.push_back(std::move(part));
  }
}

Launch::Launch(const Loaded::Part& part, const Work& work, const Sizes& sizes, int scratch, int* fault,
               int fault_code)
    : part_(&part), first_field_(part.kernel.maps.size() * 16) {
  const Kernel& kernel = part.kernel;
  const std::int64_t blocks = kernel.blocks.evaluate(sizes),
                     counted = std::max(blocks, kernel.counted.evaluate(sizes));
  if (counted > INT_MAX)
    unsupported("a layer has {} rows or blocks, and the GPU takes fewer than 2^31. Split the batch.",
                counted);
  blocks_ = static_cast<unsigned>(blocks);
  parameters_.resize((first_field_ + kArguments + kernel.arguments.size()) / 16 + 1);
  slot(first_field_ + kFaultFlag) = bits_of(fault);
  slot(first_field_ + kFaultCode) = fault_code;

  const auto bytes_into = [&](const Pointer& pointer) {
    return pointer.offset.evaluate(sizes) *
           static_cast<std::int64_t>(size_of(work.buffers[pointer.buffer].dtype));
  };
  for (std::size_t i = 0; i < kernel.maps.size(); ++i) {
    TensorMap map = kernel.maps[i];
    for (Dims* dims : {&map.shape, &map.strides, &map.lower, &map.upper}) *dims = substitute(*dims, sizes);
    uses_.push_back(
        {map.base.buffer, bytes_into(map.base), i * 16, map, work.buffers[map.base.buffer].dtype});
  }
  for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
    const std::size_t at = first_field_ + kArguments + i;
    const Weight* weight = part.weights[i].get();
    std::visit(ir::Overloaded{
                   [&](const Dim& dim) { slot(at) = dim.evaluate(sizes); },
                   [&](const Scratch& it) { uses_.push_back({scratch, it.offset.evaluate(sizes), at}); },
                   [&](const Pointer& it) {
                     if (weight != nullptr) slot(at) = bits_of(weight->get()) + bytes_into(it);
                     if (weight == nullptr) uses_.push_back({it.buffer, bytes_into(it), at});
                   },
                   [&](const Packed&) { slot(at) = bits_of(weight->get()); },
               },
               kernel.arguments[i]);
  }
}

void Launch::make_eager() { slot(first_field_ + kManner) |= 1; }
void Launch::make_backwards() { slot(first_field_ + kManner) |= 1ULL << 32; }

bool Launch::bind(std::span<std::byte* const> addresses) {
  bool moved = false;
  for (Use& use : uses_) {
    if (addresses[use.buffer] == use.bound) continue;
    std::byte* address = addresses[use.buffer] + use.byte_offset;
    if (use.map) {
      encode(reinterpret_cast<CUtensorMap*>(&slot(use.slot)), *use.map, use.type, address);
    } else {
      slot(use.slot) = bits_of(address);
    }
    use.bound = addresses[use.buffer];
    moved = true;
  }
  return moved;
}

void Launch::enqueue(CUstream stream, bool early) {
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const Kernel& kernel = part_->kernel;
  const CUlaunchConfig config{blocks_,
                              1,
                              1,
                              static_cast<unsigned>(kernel.threads),
                              1,
                              1,
                              static_cast<unsigned>(kernel.shared_bytes),
                              stream,
                              &attribute,
                              early ? 1U : 0U};
  void* arguments[] = {parameters_.data()};
  check(driver().cuLaunchKernelEx(&config, part_->module->function, arguments, nullptr), "starting a kernel");
}

void Launch::update(CUgraphExec graph, CUgraphNode node) {
  const Kernel& kernel = part_->kernel;
  void* arguments[] = {parameters_.data()};
  const CUDA_KERNEL_NODE_PARAMS parameters{part_->module->function,
                                           blocks_,
                                           1,
                                           1,
                                           static_cast<unsigned>(kernel.threads),
                                           1,
                                           1,
                                           static_cast<unsigned>(kernel.shared_bytes),
                                           arguments};
  check(driver().cuGraphExecKernelNodeSetParams(graph, node, &parameters), "updating a graph");
}

}  // namespace tempra::cuda
