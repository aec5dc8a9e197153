// A plugin library for tests/python/test_plugins.py. It reaches the GPU through the driver, so it needs no
// nvcc.
#include <dlfcn.h>
#include <tempra/plugin.h>

#include <cstring>
#include <numeric>

using namespace tempra::plugin;

namespace {

void like_input(Node& node) { node.add_output(node.input(0)); }

void copy_on_gpu(void* to, const void* from, std::size_t bytes, void* stream) {
  static const auto copy = reinterpret_cast<int (*)(void*, const void*, std::size_t, void*)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyAsync"));
  if (copy(to, from, bytes, stream) != 0) throw std::runtime_error("the copy failed");
}

void copy_on_cpu(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
  std::memcpy(to, from, bytes);
}

// Joins two float32 matrices by rows, in the scratch memory.
void describe_join(Node& node) {
  const Type a = node.input(0), b = node.input(1);
  node.require_equal(a.shape.at(1), b.shape.at(1), "the rows {} differ in length");
  node.add_output({TEMPRA_FLOAT32, {a.shape[0] + b.shape[0], a.shape[1]}});
  node.set_scratch((a.shape[0] + b.shape[0]) * a.shape[1] * (Dim(2) * 2));
}

template <auto kCopy>
void join(const Call& call) {
  auto* scratch = static_cast<float*>(call.scratch());
  if (reinterpret_cast<std::uintptr_t>(scratch) % 64 != 0) throw std::runtime_error("unaligned scratch");
  const Tensor a = call.input(0), b = call.input(1), y = call.output(0);
  kCopy(scratch, a.values<float>(), a.size() * sizeof(float), call.stream());
  kCopy(scratch + a.size(), b.values<float>(), b.size() * sizeof(float), call.stream());
  kCopy(y.values<float>(), scratch, y.size() * sizeof(float), call.stream());
}

// Counts from 0 in the shape that input 1 holds, and tells whether input 0 is there.
void describe_count(Node& node) {
  node.add_output({TEMPRA_INT32, node.elements(1)});
  node.add_output({TEMPRA_BOOL, {}});
}

void count(const Call& call) {
  std::iota(call.output(0).values<int>(), call.output(0).values<int>() + call.output(0).size(), 0);
  *call.output(1).values<bool>() = call.has_input(0);
}

// Gives the numbers in its attributes, and the lengths of the strings.
std::vector<float> listed(const Attributes& node) {
  std::vector<float> all = {node.attribute<float>("i"), node.attribute("f", 0.0F),
                            node.attribute("absent", 7.0F),
                            static_cast<float>(node.attribute<std::string>("s").size())};
  for (const int number : node.attribute<std::vector<int>>("ints")) all.push_back(number);
  for (const float number : node.attribute<std::vector<float>>("floats")) all.push_back(number);
  for (const std::string& text : node.attribute<std::vector<std::string>>("strings"))
    all.push_back(text.size());
  const auto tensor = node.attribute<Tensor>("t");
  all.insert(all.end(), tensor.values<double>(), tensor.values<double>() + tensor.size());
  return all;
}

void add_scale(Library& library, const Key& key, float factor) {
  library.add_kernel(key, like_input, [factor](const Call& call) {
    const float* x = call.input(0).values<float>();
    std::transform(x, x + call.input(0).size(), call.output(0).values<float>(),
                   [&](float v) { return factor * v; });
  });
}

void describe_faulty(Node& node) {
  const auto fault = node.attribute<std::string>("fault");
  if (fault == "refuses") throw std::invalid_argument("it refuses this node");
  if (fault == "type") node.add_output({99, {}});
  if (fault == "negative") node.add_output({TEMPRA_FLOAT32, {-1}});
  if (fault == "overflow") node.add_output({TEMPRA_FLOAT32, {Dim(INT64_MAX) * 2}});
  if (fault != "silent") like_input(node);
}

}  // namespace

TEMPRA_PLUGIN(library) {
  library.add_kernel("Join", describe_join, join<copy_on_cpu>, join<copy_on_gpu>);
  library.add_kernel("JoinOnGpu", describe_join, nullptr, join<copy_on_gpu>);
  library.add_kernel("Count", describe_count, count);
  library.add_kernel(
      "List",
      [](Node& node) { node.add_output({TEMPRA_FLOAT32, {static_cast<std::int64_t>(listed(node).size())}}); },
      [](const Call& call) { std::ranges::copy(listed(call), call.output(0).values<float>()); });
  add_scale(library, "Scale", 2);
  add_scale(library, {"Scale", "2"}, 3);
  add_scale(library, {"Scale", "1", "acme"}, 5);
  add_scale(library, "Relu", 7);
  const auto fail = [](const Call&) { throw std::runtime_error("the moon is full"); };
  library.add_kernel("Faulty", describe_faulty, fail, fail);

  library.add_formula("Halves", [](Formula& f) {
    const Value x = f.input(), axis = f.attribute("axis", 0);
    const std::vector<Value> parts = Value::apply("Split", {x}, {{"axis", axis}, {"num_outputs", 2}}, 2);
    f.add_output(op("Clip", {-parts[0], {}, 0.5}));
    f.add_output(op("Gelu", {op("ReduceSum", {parts[1], Ints{0, 1}}) / 4}, {{"approximate", "tanh"}}));
  });
}
