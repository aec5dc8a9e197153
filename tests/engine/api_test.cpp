// The public C++ API, on the best device that there is.
#include <gtest/gtest.h>
#include <tempra/plugin.h>
#include <tempra/tempra.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>
#include <numeric>
#include <thread>

#include "engine/file.h"
#include "engine/scratch_folder.h"

namespace tempra {
namespace {

using Floats = std::vector<float>;

class Api : public testing::Test {
 protected:
  static void SetUpTestSuite() { setenv("TEMPRA_CACHE_DIR", "", 1); }

  static Floats floats(const Tensor& tensor) {
    const std::span<float> values = tensor.values<float>();
    return {values.begin(), values.end()};
  }

  static Tensor ramp(const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    for (int i = 0; float& value : tensor.values<float>()) value = static_cast<float>(i++ % 52 * 5) / 255;
    return tensor;
  }

  static const Engine& upscaler() {
    static const Engine engine = build("examples/upscale/espcn.onnx", {.fast = true});
    return engine;
  }
};

TEST_F(Api, OpensAnEngineOfVersion1) {
  Context context(load("tests/data/version1.engine"));
  const std::map<std::string, Tensor> outputs = context.run({{"x", Tensor::from<float>({1, 2, 3}, {1, 3})}});
  EXPECT_EQ(floats(outputs.at("y")), (Floats{11.25, 12}));
}

TEST_F(Api, ReportsEachLayerWhileAProfilerIsSet) {
  Context context(upscaler());
  std::vector<Layer> layers;
  context.set_profiler([&](const Layer& layer) { layers.push_back(layer); });
  const Floats profiled = floats(context.run({ramp({1, 1, 8, 8})})[0]);
  const std::size_t count = layers.size();
  ASSERT_GT(count, 0U);
  EXPECT_EQ(layers.front().inputs.at(0).name, "input");
  EXPECT_EQ(layers.back().outputs.back().name, "output");
  for (const Layer& layer : layers) EXPECT_GT(layer.milliseconds, 0) << layer.name;
  context.set_profiler({});
  EXPECT_EQ(floats(context.run({ramp({1, 1, 8, 8})})[0]), profiled);
  EXPECT_EQ(layers.size(), count);
}

TEST_F(Api, TakesAPluginThatIsPartOfTheProgram) {
  static const plugin::Library library([](plugin::Library& own) {
    own.add_formula("mySelu", [](plugin::Formula& f) { f.add_output(plugin::op("Selu", {f.input()})); });
  });
  const std::filesystem::path model = "examples/selu_plugin/lenet.onnx";
  EXPECT_THROW(build(model), UnsupportedError);
  register_plugin(library.plugin());
  const Floats chances = floats(Context(build(model, {.fast = true})).run({ramp({1, 1, 28, 28})})[0]);
  EXPECT_NEAR(std::reduce(chances.begin(), chances.end()), 1, 1e-5);
}

TEST_F(Api, RefusesAnEngineOfALaterVersion) {
  std::vector<std::byte> bytes = upscaler().serialize();
  bytes[8] = std::byte{2};
  const std::uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size() - sizeof checksum);
  std::memcpy(&bytes[bytes.size() - sizeof checksum], &checksum, sizeof checksum);
  EXPECT_THROW(load(bytes), UnsupportedError);
}

TEST_F(Api, AGpuEngineKeepsItsKernelsOnAMachineWithoutAGpu) {
  if (!upscaler().device().is_cpu()) GTEST_SKIP() << "needs a machine without a GPU";
  const ScratchFolder scratch;
  engine::File file = engine::parse_file(map_file("tests/data/version1.engine"));
  file.settings.device = Device::Kind::Cuda;
  file.cache["kernel"] = "code";
  write_file(scratch.path / "gpu.engine", [&](const Sink& sink) { encode_file(file, sink); });

  for (const std::string device : {"auto", "cpu"}) {
    load(scratch.path / "gpu.engine", {.device = device}).save(scratch.path / "again.engine");
    const engine::File again = engine::parse_file(map_file(scratch.path / "again.engine"));
    EXPECT_EQ(again.settings.device == Device::Kind::Cuda, device == "auto");
    EXPECT_EQ(again.cache.contains("kernel"), device == "auto");
  }
}

TEST_F(Api, KnowsOutputShapesAhead) {
  EXPECT_EQ(upscaler().outputs()[0].shape, (Shape{-1, 1, -1, -1}));
  EXPECT_EQ(upscaler().output_shapes({{2, 1, 5, 7}}), (std::vector<Shape>{{2, 1, 15, 21}}));
  EXPECT_THROW(upscaler().output_shapes({{2, 3, 5, 7}}), Error);
}

TEST_F(Api, WritesIntoTheCallersOutputsWhereverTheyAre) {
  Context context(upscaler());
  const Tensor input = ramp({1, 1, 4, 5});
  const Floats expected = floats(context.run({input})[0]);
  for (const Tensor& from : {input, context.to_device(input)}) {
    const Tensor host = ramp({1, 1, 12, 15}), device = context.to_device(ramp({1, 1, 12, 15}));
    EXPECT_EQ(context.run({from}, {host})[0].data(), host.data());
    EXPECT_EQ(floats(host), expected);
    context.run({from}, {device});
    EXPECT_EQ(floats(context.to_host(device)), expected);
    EXPECT_EQ(context.run({from})[0].device(), from.device());
  }
}

TEST_F(Api, RefusesOutputsThatDoNotFit) {
  Context context(upscaler());
  const Tensor input = ramp({1, 1, 4, 5}), output = ramp({1, 1, 12, 15});
  EXPECT_THROW(context.run({input}, {ramp({1, 1, 12, 14})}), Error);
  EXPECT_THROW(context.run({input}, {Tensor(DType::F16, output.shape())}), Error);
  EXPECT_THROW(context.run({input}, {output, output}), Error);
  EXPECT_THROW(context.run({Tensor(DType::F32, input.shape(), output.data())}, {output}), Error);
  EXPECT_THROW(context.run({Tensor(DType::F32, input.shape(), input.data(), Device::cuda(99))}), Error);
}

TEST_F(Api, EightThreadsGiveTheBitsOfOne) {
  const Tensor input = ramp({1, 1, 24, 31});
  const Floats expected = floats(Context(upscaler()).run({input})[0]);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      Context context(upscaler());
      for (int run = 0; run < 10; ++run) ASSERT_EQ(floats(context.run({input})[0]), expected);
    });
  }
}

TEST_F(Api, ResultsOutliveTheEngine) {
  const Tensor input = ramp({1, 1, 3, 3});
  const Tensor output = Context(load(upscaler().serialize())).run({input})[0];
  EXPECT_EQ(floats(output), floats(Context(upscaler()).run({input})[0]));
}

TEST_F(Api, FilesComeBackAsTheyWent) {
  const ScratchFolder scratch;
  const Tensor picture = ramp({4, 5, 3});
  write_npy(scratch.path / "a.npy", picture);
  write_png(scratch.path / "a.png", picture);
  for (const Tensor& again : {read_npy(scratch.path / "a.npy"), read_image(scratch.path / "a.png")}) {
    EXPECT_EQ(again.shape(), picture.shape());
    EXPECT_EQ(floats(again), floats(picture));
  }
}

}  // namespace
}  // namespace tempra
