#include "cuda/runtime/weights.h"

#include "core/error.h"

namespace tempra::cuda {
namespace {

std::string key_for(const Packed& packed) {
  const PackRequest& r = packed.request;
  std::string key = fmt::format("{}+{} {} {} {} {}x{}x{} {} {} {}x{}x{}", packed.source.buffer,
                                packed.source.offset.value(), static_cast<int>(r.to_type),
                                static_cast<int>(r.layout), r.run, r.rows, r.taps, r.channels, r.group_rows,
                                r.merged_groups, r.padded_rows, r.padded_channels, r.padded_depth);
  for (int axis = 0; axis < r.rank; ++axis) key += fmt::format(" {}*{}", r.shape[axis], r.strides[axis]);
  return key;
}

std::shared_ptr<const Weight> allocate(std::size_t bytes) {
  return std::make_shared<Weight>(allocate_device(bytes));
}

}  // namespace

Weights::Weights(const std::vector<plan::Buffer>& buffers, Modules& modules)
    : buffers_(buffers), modules_(modules), stream_(make_stream()) {}

const Kernel& Weights::packer() {
  static const Kernel kernel{.entry = "tempra_pack", .source = "#include \"pack.cuh\"\n", .threads = 256};
  return kernel;
}

std::shared_ptr<const Weight> Weights::plain(int buffer) {
  std::weak_ptr<const Weight>& known = made_[std::to_string(buffer)];
  if (std::shared_ptr<const Weight> weight = known.lock()) return weight;
  const Tensor& tensor = buffers_[buffer].constant;
  std::shared_ptr<const Weight> weight = allocate(tensor.byte_size());
  copy_async(weight->get(), tensor.data(), tensor.byte_size(), stream_.get());
  synchronize(stream_.get());
  known = weight;
  return weight;
}

std::shared_ptr<const Weight> Weights::packed(const Packed& packed) {
  std::weak_ptr<const Weight>& known = made_[key_for(packed)];
  if (std::shared_ptr<const Weight> weight = known.lock()) return weight;
  if (!packer_) packer_ = modules_.load(packer());
  last_source_ = plain(packed.source.buffer);

  PackRequest request = packed.request;
  const DType from = buffers_[packed.source.buffer].dtype;
  const std::size_t count = request.padded_rows * request.padded_depth;
  std::shared_ptr<const Weight> weight = allocate(
      count * (request.to_type == PackRequest::kHalf || request.to_type == PackRequest::kBFloat ? 2 : 4));
  request.from =
      reinterpret_cast<std::uintptr_t>(last_source_->get() + packed.source.offset.value() * size_of(from));
  request.to = reinterpret_cast<std::uintptr_t>(weight->get());
  request.from_type = from == DType::F16    ? PackRequest::kHalf
                      : from == DType::BF16 ? PackRequest::kBFloat
                                            : PackRequest::kFloat;
  const auto threads = static_cast<unsigned>(packer().threads);
  const CUlaunchConfig config{
      static_cast<unsigned>(count / threads + 1), 1, 1, threads, 1, 1, 0, stream_.get()};
  void* arguments[] = {&request};
  check(driver().cuLaunchKernelEx(&config, packer_->function, arguments, nullptr), "packing weights");
  synchronize(stream_.get());
  known = weight;
  return weight;
}

}  // namespace tempra::cuda
