#pragma once

#include <string>
#include <string_view>

#include "cuda/generate/product.h"

namespace tempra::cuda {

/// How a kernel counts a tensor's elements: batches x rows x columns, with vectors along the columns.
struct Grid {
  Dim columns, rows = 1, batches = 1;
  /// Numbers of elements that the kernel adds multiples of to a place, which vectors must divide.
  Dims shifts;
};

/// The widest aligned vector, in elements, that an accessor would have.
int run_of(const Work& work, const plan::Access& access, const Grid& grid);

/// Writes the few lines that turn a file of src/cuda/kernels into one kernel. No name from a model enters
/// them.
class Writer {
 public:
  Writer(const Work& work, std::string family, int threads);

  void constant(std::string_view name, std::int64_t value);
  void flag(std::string_view name, bool value);
  /// Defines the function `name()`.
  void number(std::string_view name, float value);
  void alias(std::string_view name, std::string_view type);
  void text(std::string_view lines) { body_ += lines; }
  /// Defines TEMPRA_CLUSTER.
  void cluster(int blocks);

  /// A literal if the value is known, and otherwise an argument.
  std::string value_of(const Dim& dim);
  /// Defines the function `name(p)`.
  void length(std::string_view name, const Dim& dim);
  /// Defines the function `name(p)`, which points into the job's scratch memory.
  void scratch(std::string_view name, std::string_view type, const Dim& offset);
  /// These return the field of `p`.
  std::string argument(Argument argument, std::string_view type);
  std::string map(TensorMap map);

  /// Defines a struct as access.cuh describes.
  void accessor(std::string_view name, const plan::Access& access, const Grid& grid);
  /// The same for weights that are packed into `view`.
  void accessor(std::string_view name, const Packed& packed, DType type, const plan::View& view,
                const Grid& grid);
  /// The accessor of a product's weights, packed as rows of its whole depth.
  void weights(std::string_view name, const Product& product, const Packed& packed);
  /// Defines Result, Extras, fetch_extras() and finish(), which also returns what it stored first. It takes
  /// `results` of the operation, one after the other.
  void epilogue(const plan::Step& step, const Grid& grid, int results = 1);
  /// Defines what sliding.cuh needs, and the input's accessor, whose columns are channels.
  void sliding(std::string_view name, const plan::Access& input, const ir::Sliding& sliding,
               const Dims& result, const Dim& group_channels);

  Kernel finish(const Dim& blocks, int shared_bytes = 0, const Dim& counted = 0);

 private:
  void define_accessor(std::string_view name, const std::string& base, DType type, plan::Buffer::Kind kind,
                       const plan::View& view, const Grid& grid);
  std::string offset_in(const plan::View& view, const std::string& position);
  /// Index is 32 bits wide only if all that was noted fits with room to spare.
  void note(const Dim& dim);

  const Work& work_;
  std::string family_, fields_, body_;
  Kernel kernel_;
  bool wide_ = false;
};

}  // namespace tempra::cuda
