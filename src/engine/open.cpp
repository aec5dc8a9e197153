// Building and loading. Both start an engine from the contents of an engine file, so they give the same one.
#include "engine/open.h"

#include <algorithm>

#include "core/interrupt.h"
#include "core/trace.h"
#include "engine/device.h"
#include "engine/messages.h"
#include "engine/plugins.h"
#include "engine/prepare.h"
#include "engine/state.h"
#include "onnx/io.h"

namespace tempra {
namespace engine {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

constexpr std::string_view kNotAModel = "this is an engine, not an ONNX model. Load it, or use its model.";

// A pipe can be read only once, so it is not looked into.
bool begins_as_engine(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && is_engine(map_file(path).view);
}

// Tells the caller's `progress` of each step, and again now and then while a step lasts, so that it can stop
// a long one.
class Reporter {
 public:
  explicit Reporter(Progress progress) : state_(std::make_shared<State>(State{std::move(progress)})) {}

  /// It may outlive this, as a back end does, and then it tells nobody.
  Progress progress() const {
    return [weak = std::weak_ptr(state_)](std::string_view stage, std::size_t done, std::size_t total) {
      const std::shared_ptr<State> state = weak.lock();
      if (!state || !state->progress) return;
      state->stage = stage;
      state->done = done;
      state->total = total;
      state->tell();
    };
  }

  template <class F>
  auto during(std::string_view stage, const F& work) const {
    progress()(stage, 0, 1);
    auto result = interruptible([this] { state_->tell(); }, work);
    progress()(stage, 1, 1);
    return result;
  }

 private:
  struct State {
    Progress progress;
    std::string stage;
    std::size_t done = 0, total = 0;

    void tell() const {
      if (progress) progress(stage, done, total);
    }
  };

  std::shared_ptr<State> state_;
};

bool has_new_entries(const plan::Cache::Entries& now, const plan::Cache::Entries& before) {
  return std::any_of(now.begin(), now.end(),
                     [&](const auto& entry) { return !before.contains(entry.first); });
}

std::shared_ptr<Engine::State> start(File file, Device device, std::vector<std::string> notes,
                                     const LoadOptions& options) {
  const Settings& saved = file.settings;
  const Reporter reporter(options.progress);
  auto state = std::make_shared<Engine::State>(Engine::State{saved, file.model, std::move(notes)});
  state->cache = std::make_shared<plan::Cache>(file.cache, cache_folder());
  state->backend = make_backend(device, {options.threads, saved.fast, state->cache, reporter.progress()});
  state->variants = reporter.during("planning", [&] {
    return std::make_unique<Variants>(onnx::parse_model(file.model), saved, *state->backend,
                                      file.model.owner);
  });
  evict(file.model, file.model.view);
  state->device_name = state->backend->description();
  if (options.device == "auto" && saved.device == Device::Kind::Cuda && device.is_cpu()) {
    // It may only be passing through a machine without a GPU, so it stays a GPU engine when saved or pickled.
    for (const auto& entry : file.cache) state->cache->keep(entry.first);
  } else {
    state->settings.device = device.kind;
    state->settings.device_name = state->device_name;
    state->settings.release = version();
  }

  if (device.is_cpu() && saved.precision != Precision::FP32) {
    state->notes.push_back(fmt::format("the CPU computes in fp32, not {}", name_of(saved.precision)));
  }
  if (!saved.release.empty() && has_new_entries(state->cache->kept(), file.cache)) {
    state->notes.push_back(fmt::format(
        "the engine was built for {} by Tempra {}, so it was planned again. Save it to keep that.",
        saved.device_name, saved.release));
  }
  return state;
}

// A cache file is an engine file without a model.
plan::Cache::Entries read_cache_file(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return {};
  const Bytes bytes = map_file(path);
  if (bytes.view.empty()) return {};
  File file =
      is_engine(bytes.view) ? naming(path.string(), [&] { return parse_file(bytes); }) : File{.model = bytes};
  if (!file.model.view.empty())
    fail("{}: this is not a cache file of Tempra's. Name a new file.", path.string());
  return std::move(file.cache);
}

void write_cache_file(const std::filesystem::path& path, const Engine::State& state,
                      plan::Cache::Entries older) {
  File file{state.settings, state.cache->kept()};
  file.cache.merge(older);
  write_file(path, [&](const Sink& sink) { encode_file(file, sink); });
}

Engine build_model(const std::function<onnx::Model()>& read, const std::string& name,
                   const BuildOptions& options) {
  const TraceRange range("build");
  std::vector<std::string> notes;
  const Device device = choose_device(options.device, std::nullopt, notes);
  onnx::Model model = read();
  const plan::Cache::Entries cached = read_cache_file(options.cache_file);
  const std::shared_ptr<Engine::State> state = naming(name, [&] {
    for (std::string& note : link_plugins(model, options.log)) notes.push_back(std::move(note));
    model =
        Reporter(options.progress).during("simplifying", [&] { return prepare(std::move(model), options); });
    // The copy also frees the engine from the model's file, which its user may overwrite at any time.
    File file{{options.precision, options.shapes, options.fast, options.fp32_layers}, cached};
    file.settings.plugins = plugins_needed(model);
    file.settings.ranges = options.ranges;
    // A model that came in memory, perhaps decrypted, is kept off the disk.
    file.model =
        gather([&](const Sink& sink) { onnx::encode_model(model, sink, kAlignment); }, !name.empty());
    model = {};
    return start(std::move(file), device, notes, {.threads = options.threads, .progress = options.progress});
  });
  if (!options.cache_file.empty()) write_cache_file(options.cache_file, *state, cached);
  return Engine(state);
}

Engine load_bytes(const Bytes& bytes, const std::string& name, const LoadOptions& options) {
  const TraceRange range("load");
  File file = naming(name, [&] { return parse_file(bytes); });
  naming(name, [&] { check_plugins(file.settings.plugins, options.log); });
  std::vector<std::string> notes;
  const Device device = choose_device(options.device, file.settings.device, notes);
  return Engine(naming(name, [&] { return start(std::move(file), device, notes, options); }));
}

}  // namespace

bool is_engine_file(const std::filesystem::path& path) {
  return begins_as_engine(path) || path.extension() == ".engine";
}

onnx::Model read_onnx(const std::filesystem::path& path, onnx::Weights weights) {
  if (begins_as_engine(path)) fail("{}: {}", path.string(), kNotAModel);
  return onnx::read_model(path, weights);
}

onnx::Model read_onnx(std::span<const std::byte> bytes) {
  if (is_engine(as_text(bytes))) fail("{}", kNotAModel);
  return onnx::parse_model({as_text(bytes)});
}

}  // namespace engine

Engine build(const std::filesystem::path& model, const BuildOptions& options) {
  return engine::build_model([&] { return engine::read_onnx(model); }, model.string(), options);
}

Engine build(std::span<const std::byte> model, const BuildOptions& options) {
  return engine::build_model([&] { return engine::read_onnx(model); }, "", options);
}

Engine load(const std::filesystem::path& engine, const LoadOptions& options) {
  return engine::load_bytes(map_file(engine), engine.string(), options);
}

Engine load(std::span<const std::byte> engine, const LoadOptions& options) {
  const Bytes copy = engine::gather([&](const Sink& sink) { sink(engine::as_text(engine)); });
  return engine::load_bytes(copy, "", options);
}

}  // namespace tempra
