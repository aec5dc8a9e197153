#include "onnx/io.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "core/dtype.h"
#include "onnx/order.h"
#include "onnx/wire.h"

namespace tempra::onnx {
namespace {

namespace fs = std::filesystem;

Node node(std::string op, std::vector<std::string> inputs, std::string output) {
  return {.op_type = std::move(op), .inputs = std::move(inputs), .outputs = {std::move(output)}};
}

Model model_of(std::vector<Node> nodes) {
  Model model{.ir_version = 8, .opsets = {{"", 17}}};
  model.graph.inputs = {{"x", DType::F32, std::vector<Axis>{{3}, {std::nullopt, "n"}}}};
  model.graph.outputs = {{"y", DType::F32}};
  model.graph.nodes = std::move(nodes);
  return model;
}

Model weighty_model() {
  Model model = model_of({node("Add", {"x", "w5000"}, "y")});
  for (const std::int64_t count : {3, 5000, 70001}) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 1.0F);
    model.graph.initializers.push_back({"w" + std::to_string(count), Tensor::from(values, {count})});
  }
  return model;
}

std::string encoded(const Model& model, std::size_t alignment = 1) {
  std::string bytes;
  encode_model(model, [&](std::string_view piece) { bytes += piece; }, alignment);
  return bytes;
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void expect_refusal(const std::string& bytes, std::string_view part) {
  const std::string message = error_of([&] { parse_model(Bytes::from(bytes)); });
  EXPECT_NE(message.find(part), std::string::npos) << message;
}

class Files : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  const fs::path folder = fs::temp_directory_path() / ("tempra-io-" + std::to_string(std::random_device()()));
};

TEST_F(Files, AlignedTensorsShareTheMappedFile) {
  const Model model = weighty_model();
  write_file(folder / "m", encoded(model, 64));
  const Bytes bytes = map_file(folder / "m");
  const Model read = parse_model(bytes);
  EXPECT_EQ(encoded(read), encoded(model));
  for (const Initializer& weight : read.graph.initializers) {
    EXPECT_EQ(weight.value.owner(), bytes.owner);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(weight.value.data()) % 64, 0);
  }
}

TEST_F(Files, TensorsAreRightAtAnyOffset) {
  Model model = weighty_model();
  for (int shift = 0; shift < 4; ++shift) {
    model.producer_name += "p";
    write_model(model, folder / "m.onnx");
    EXPECT_EQ(encoded(read_model(folder / "m.onnx")), encoded(model));
  }
}

TEST_F(Files, WeightsOfALargeModelGoBesideIt) {
  const Model model = weighty_model();
  write_model(model, folder / "m.onnx", 1000);
  EXPECT_LT(fs::file_size(folder / "m.onnx"), 1000);
  const Model read = read_model(folder / "m.onnx");
  write_model(read, folder / "m.onnx", 1000);  // over the files that it has mapped
  EXPECT_EQ(encoded(read_model(folder / "m.onnx")), encoded(model));
  expect_refusal(std::string(map_file(folder / "m.onnx").view), "Give the model's path");
}

TEST_F(Files, AFailedWriteLeavesTheOldFile) {
  write_file(folder / "f", "old");
  const auto broken = [](const Sink& sink) {
    sink("new");
    fail("stop");
  };
  EXPECT_EQ(error_of([&] { write_file(folder / "f", broken); }), "stop");
  EXPECT_EQ(map_file(folder / "f").view, "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, ErrorsNameTheFile) {
  const std::string missing = folder / "none.onnx";
  EXPECT_EQ(error_of([&] { read_model(missing); }),
            missing + ": cannot read the file: No such file or directory");
  EXPECT_EQ(error_of([&] { read_model(folder); }), folder.string() + ": this is a folder, not a file");
}

TEST(Read, NamesOtherFormats) {
  expect_refusal("", "it is empty");
  expect_refusal("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull");
  expect_refusal("\n\n<!DOCTYPE html>\n<html lang=\"en\">", "web page");
  expect_refusal(std::string("PK\3\4") + std::string(26, '\0') + "archive/data.pkl", "PyTorch checkpoint");
  expect_refusal(std::string("ftrt") + std::string(20, '\0'), "TensorRT engine");
  expect_refusal("ir_version: 8\ngraph {\n", "it is text");
}

TEST(Read, RefusesEveryTruncation) {
  const std::string whole = encoded(model_of({node("Relu", {"x"}, "y")}));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THROW(parse_model(Bytes::from(whole.substr(0, length))), Error) << length;
  }
}

TEST(Read, DamageGivesAnErrorOrAModelThatRoundTrips) {
  Model model = model_of({node("Conv", {"x", "w"}, "c"), node("If", {"c"}, "y")});
  model.graph.initializers = {{"w", Tensor::from<std::int64_t>({1, 2}, {2, 1})}};
  model.graph.nodes[0].attributes = {{"pads", std::vector<std::int64_t>{1, 1}}, {"alpha", 0.5F}};
  model.graph.nodes[1].attributes = {{"then_branch", std::vector<Graph>{{.outputs = {{"c"}}}}}};
  const std::string whole = encoded(model);
  std::mt19937 random(0);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = whole;
    for (int i = 0; i < 2; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    std::string once;
    if (error_of([&] { once = encoded(parse_model(Bytes::from(bytes))); }) != "no error") continue;
    ASSERT_EQ(encoded(parse_model(Bytes::from(once))), once);
  }
}

TEST(Read, SortsNodesByWhatTheirSubgraphsReadToo) {
  Node branch = node("If", {"x"}, "y");
  branch.attributes = {
      {"then_branch", std::vector<Graph>{{.nodes = {node("Neg", {"b"}, "r")}, .outputs = {{"r"}}}}}};
  const Model model = model_of({branch, node("Exp", {"a"}, "b"), node("Relu", {"x"}, "a")});
  std::string order;
  for (const Node& each : parse_model(Bytes::from(encoded(model))).graph.nodes) order += each.op_type;
  EXPECT_EQ(order, "ReluExpIf");
}

TEST(Read, RefusesBrokenGraphs) {
  expect_refusal(encoded(model_of({node("Add", {"x", "a"}, "y"), node("Neg", {"y"}, "a")})), "cycle");
  expect_refusal(encoded(model_of({node("Neg", {"ghost"}, "y")})), "reads \"ghost\"");
  expect_refusal(encoded(model_of({node("Neg", {"x"}, "y"), node("Exp", {"x"}, "y")})), "has that name");
  expect_refusal(encoded(model_of({})), "nothing makes the output \"y\"");
}

TEST(Read, RefusesRunawayNesting) {
  Model deep = model_of({node("Neg", {"x"}, "y")});
  for (int depth = 0; depth <= kDeepestNesting; ++depth) {
    Node outer = node("If", {"x"}, "y");
    outer.attributes = {{"then_branch", std::vector<Graph>{{.nodes = deep.graph.nodes}}}};
    deep.graph.nodes = {outer};
  }
  expect_refusal(encoded(deep), "nest more than 64");

  Model calls = model_of({node("f0", {"x"}, "y")});
  for (int i = 0; i < 40; ++i) {
    const std::string next = "f" + std::to_string(i + 1);
    calls.functions.push_back({.name = "f" + std::to_string(i),
                               .inputs = {"x"},
                               .outputs = {"y"},
                               .nodes = {node(next, {"x"}, "a"), node(next, {"a"}, "y")}});
  }
  expect_refusal(encoded(calls), "expand to more than");
  calls.functions[1].nodes[0].op_type = "f0";
  expect_refusal(encoded(calls), "call themselves");
}

TEST(Read, RefusesSizesThatTheDataDoesNotFill) {
  const auto error_for = [](const Shape& shape) {
    Writer tensor;
    for (const std::int64_t length : shape) tensor.integer(1, length);
    tensor.integer(2, code_of(DType::F32));
    tensor.bytes(9, "12345678");
    std::string bytes;
    tensor.emit([&](std::string_view piece) { bytes += piece; });
    return error_of([&] { parse_tensor(Bytes::from(bytes)); });
  };
  EXPECT_EQ(error_for({2}), "no error");
  EXPECT_EQ(error_for({1000}), "tensor \"\": it has 8 bytes of data, but float32 of shape 1000 takes 4000");
  EXPECT_TRUE(error_for({INT64_MAX, 2}).ends_with("too many elements"));
  EXPECT_TRUE(error_for({-1, -2}).ends_with("negative length"));
}

}  // namespace
}  // namespace tempra::onnx
