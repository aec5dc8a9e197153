#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "cpu/output.h"

namespace tempra::cpu {

/// A step at one set of sizes.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual std::string name() const = 0;
  virtual void run(const Call& call) const = 0;
  /// A buffer that it may store over, since it reads each element just before it writes the one in that
  /// place.
  virtual std::optional<int> reusable_buffer() const { return {}; }
};

/// A kernel that can make some rows of its result from some rows of its first operand, where a row is a
/// pixel's channels. Several of these can run band by band, without ever holding what lies between them.
class RowKernel : public Kernel {
 public:
  void run(const Call& call) const override { run_rows(call, {0, output().rows()}); }

  virtual const Output& output() const = 0;
  /// A band starts and ends at multiples of this many rows.
  virtual Index granule() const = 0;
  /// The length that a band should be a multiple of, so that no work is wasted.
  virtual Index best_band() const { return granule(); }
  /// The operand's rows that these rows of the result read. It never decreases as they increase.
  virtual Range needs(Range rows) const = 0;
  /// If not 0, it can read its operand from a ring that holds a multiple of this many rows.
  virtual Index ring_unit() const { return 0; }
  /// An estimate, for one row.
  virtual double cycles() const = 0;
  /// The floats of weights that each band reads.
  virtual Index weight_floats() const = 0;
  virtual void run_rows(const Call& call, Range rows) const = 0;
};

/// What is known of a step before its sizes are.
struct Recipe {
  std::function<std::unique_ptr<Kernel>(const plan::Step& sized)> make;
  /// The operands from this one on have been packed, and their buffers are not read again.
  std::optional<std::size_t> first_packed;
};

/// What recipes are made with.
struct Setup {
  const plan::Schedule& schedule;
  /// Has the addresses of the constants.
  Call call;
  /// Likely values of the symbols, or none.
  const Sizes& typical;
};

/// Whether its elements are known before the sizes are.
inline bool is_fixed(const plan::Access& access, const plan::Schedule& schedule) {
  const plan::View& view = access.view;
  return schedule.buffers[access.buffer].kind == plan::Buffer::Kind::Constant && is_constant(view.shape) &&
         is_constant(view.strides) && view.offset.is_constant();
}

// Each file of this folder makes the kernels for one kind of step. Unless it says otherwise, the operands are
// dense F32 and none is empty. A null kernel declines a rare form of the step.

/// A step without an operation, on any types and views.
std::unique_ptr<Kernel> make_map(const plan::Step& step);
/// Any step with an operation, by the reference evaluator.
std::unique_ptr<Kernel> make_reference(const plan::Step& step);

// These take any views and empty operands.
Recipe prepare_matmul(const plan::Step& step, const Setup& setup);
Recipe prepare_conv(const plan::Step& step, const Setup& setup);

// These take empty operands, and any view of x whose channels are contiguous.
Recipe prepare_depthwise(const plan::Step& step, const Setup& setup);
std::unique_ptr<Kernel> make_pool(const plan::Step& step);
/// None if the convolution does not suit it.
std::optional<Recipe> prepare_winograd(const plan::Step& step, const Setup& setup);

/// For a depthwise convolution whose views are channels-first, or a convolution of one channel.
bool suits_planar(const plan::Step& step);
std::unique_ptr<Kernel> make_planar(const plan::Step& step);

/// Takes any views.
std::unique_ptr<Kernel> make_attention(const plan::Step& step);
/// Takes empty operands, and any views of the weights.
Recipe prepare_recurrent(const plan::Step& step, const Setup& setup);
std::unique_ptr<Kernel> make_softmax(const plan::Step& step);
std::unique_ptr<Kernel> make_normalize(const plan::Step& step);
std::unique_ptr<Kernel> make_arg_reduce(const plan::Step& step);
std::unique_ptr<Kernel> make_top_k(const plan::Step& step);
std::unique_ptr<Kernel> make_resample(const plan::Step& step);
// These take any type.
std::unique_ptr<Kernel> make_reduce(const plan::Step& step);
std::unique_ptr<Kernel> make_cumulate(const plan::Step& step);
std::unique_ptr<Kernel> make_gather(const plan::Step& step);
/// Takes any type but Bool.
std::unique_ptr<Kernel> make_scatter(const plan::Step& step);

/// Whether a Conv has one filter for each channel.
inline bool is_depthwise(const plan::Step& step) {
  const Index groups = std::get<ir::Conv>(*step.op).groups;
  const Dims& weights = step.operands[1].type.shape;
  return groups > 1 && weights.front() == groups && weights.back() == 1;
}

/// Whether a Conv makes one channel from one.
inline bool has_one_channel(const plan::Step& step) {
  const Dims& weights = step.operands[1].type.shape;
  return weights.front() == 1 && weights.back() == 1;
}

/// The lengths of a type without symbols.
inline Shape shape_of(const ir::Type& type) { return evaluate(type.shape); }

/// A shape as the elements before, along and after one axis.
struct Around {
  Around(const ir::Type& type, std::size_t axis)
      : outer(product(type.shape, 0, axis).value()),
        length(type.shape[axis].value()),
        inner(product(type.shape, axis + 1, type.shape.size()).value()) {}
  Index outer, length, inner;
};

/// The first element of an access.
class Start {
 public:
  explicit Start(const plan::Access& access)
      : buffer_(access.buffer),
        bytes_(access.view.offset.value() * static_cast<Index>(size_of(access.type.dtype))) {}

  template <class T = float>
  T* at(const Call& call) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(call.buffers[buffer_]) + bytes_);
  }

 private:
  int buffer_;
  Index bytes_;
};

/// The elements of a block that is to stay in the first-level cache until its epilogue has run.
constexpr Index kBlockElements = 4096;

}  // namespace tempra::cpu
