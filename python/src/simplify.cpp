#include "tempra/simplify.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace tempra::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;
using Rewrites = std::vector<std::string>;

Rewrites simplify_model(nb::handle model, const Path& output, Shapes shapes, int check) {
  const SimplifyOptions options{std::move(shapes), check};
  return open_source(model, [&](const auto& source) { return simplify(source, output, options).rewrites; });
}

Pairs sizes_in(const std::string& text) {
  Pairs pairs;
  for (const ImageSize& size : parse_sizes(text)) pairs.emplace_back(size.height, size.width);
  return pairs;
}

auto resolutions(const Path& model, const Pairs& pairs, const Path& folder, bool dynamic) {
  std::vector<ImageSize> sizes;
  for (const auto& [height, width] : pairs) sizes.push_back({height, width});
  const ResolutionsReport report =
      without_gil([&] { return write_resolutions(model, sizes, folder, dynamic); });
  std::vector<std::pair<Path, std::string>> files;
  for (const Resolution& entry : report.files) files.emplace_back(entry.file, entry.error);
  return std::pair(files, report.rewrites);
}

}  // namespace

void bind_simplify(nb::module_& module) {
  module.def("simplify", simplify_model, "model"_a, "output"_a, "shapes"_a, "check"_a);
  module.def("parse_sizes", sizes_in, "text"_a);
  module.def("resolutions", resolutions, "model"_a, "sizes"_a, "folder"_a, "dynamic"_a);
}

}  // namespace tempra::python
