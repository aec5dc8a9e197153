#include "tempra/engine.h"

#include "engine/signature.h"
#include "engine/state.h"

namespace tempra {
namespace {

engine::File file_of(const Engine::State& state) {
  expect_unchanged(state.model.owner);
  return {state.settings, state.cache->kept(), state.model};
}

}  // namespace

std::string_view version() { return TEMPRA_VERSION; }

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->variants->inputs(); }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->variants->outputs(); }
const std::vector<std::vector<Shape>>& Engine::tuned_shapes() const {
  return state_->variants->tuned_shapes();
}
const std::vector<ShapeRanges>& Engine::ranges() const { return state_->settings.ranges; }
Device Engine::device() const { return state_->backend->device(); }
const std::string& Engine::device_name() const { return state_->device_name; }
Precision Engine::precision() const { return state_->settings.precision; }
const std::vector<std::string>& Engine::notes() const { return state_->notes; }

void Engine::check_input_names(const std::vector<std::string>& names) const {
  engine::check_names(inputs(), names);
}

std::optional<std::vector<Shape>> Engine::output_shapes(const std::vector<Shape>& shapes) const {
  engine::check_count(inputs(), shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) engine::check_shape(inputs()[i], shapes[i]);
  const std::shared_ptr<const engine::Variant> variant = state_->variants->find(shapes, {});
  return variant ? variant->output_shapes(shapes) : std::nullopt;
}

void Engine::save(const std::filesystem::path& path) const {
  write_file(path, [&](const Sink& sink) { engine::encode_file(file_of(*state_), sink); });
}

std::vector<std::byte> Engine::serialize() const {
  std::vector<std::byte> bytes;
  engine::encode_file(file_of(*state_), [&](std::string_view piece) {
    const std::span<const std::byte> more = std::as_bytes(std::span(piece));
    // Room for the checksum, which would otherwise double the memory after the model.
    if (more.size() > bytes.capacity()) bytes.reserve(bytes.size() + more.size() + engine::kAlignment);
    bytes.append_range(more);
  });
  return bytes;
}

}  // namespace tempra
