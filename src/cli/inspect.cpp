#include "cli/arguments.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "core/dtype.h"
#include "engine/file.h"
#include "engine/messages.h"
#include "engine/open.h"
#include "engine/prepare.h"
#include "onnx/io.h"
#include "onnx/order.h"

namespace tempra::cli {
namespace {

// The report is made as JSON, and the table is made from that, so that both say the same.

struct Totals {
  std::map<std::string, int> operators;
  std::int64_t nodes = 0, parameters = 0, weight_bytes = 0;

  void add(const onnx::Initializer& weights) {
    parameters += weights.value.size();
    weight_bytes += weights.value.byte_size();
  }

  void add(const onnx::Graph& graph) {
    for (const onnx::Initializer& weights : graph.initializers) add(weights);
    for (const onnx::Node& node : graph.nodes) {
      ++nodes;
      ++operators[node.domain.empty() ? node.op_type : node.domain + '.' + node.op_type];
      for (const onnx::Attribute& attribute : node.attributes) {
        if (const auto* constant = std::get_if<onnx::Initializer>(&attribute.value)) add(*constant);
      }
      onnx::for_each_subgraph(node, [this](const onnx::Graph& subgraph) { add(subgraph); });
    }
  }
};

// An axis is a length, a name or null.
Json describe(const onnx::ValueInfo& info) {
  Json shape = info.shape ? Json::array() : Json();
  for (const onnx::Axis& axis : info.shape.value_or(std::vector<onnx::Axis>{})) {
    shape.push_back(axis.length ? Json(*axis.length) : axis.name.empty() ? Json() : Json(axis.name));
  }
  return {
      {"name", info.name}, {"type", info.dtype ? name_of(*info.dtype) : info.other_type}, {"shape", shape}};
}

Json describe(const onnx::Model& model) {
  Totals totals;
  totals.add(model.graph);
  Json json = {{"ir_version", model.ir_version},
               {"opsets", Json::object()},
               {"producer", model.producer_name},
               {"producer_version", model.producer_version},
               {"inputs", Json::array()},
               {"outputs", Json::array()},
               {"nodes", totals.nodes},
               {"operators", totals.operators},
               {"parameters", totals.parameters},
               {"weight_bytes", totals.weight_bytes},
               {"unsupported", engine::obstacles(model)}};
  for (const auto& [domain, version] : model.opsets)
    json["opsets"][domain.empty() ? "ai.onnx" : domain] = version;
  for (const onnx::ValueInfo* input : onnx::required_inputs(model.graph))
    json["inputs"].push_back(describe(*input));
  for (const onnx::ValueInfo& output : model.graph.outputs) json["outputs"].push_back(describe(output));
  return json;
}

Json describe(const engine::File& file) {
  const engine::Settings& settings = file.settings;
  std::size_t cache_bytes = 0;
  for (const auto& entry : file.cache) cache_bytes += entry.second.size();
  Json json = describe(onnx::parse_model(file.model));
  json["engine"] = {{"release", settings.release},
                    {"device", settings.device_name},
                    {"precision", name_of(settings.precision)},
                    {"shapes", settings.shapes},
                    {"fast", settings.fast},
                    {"fp32_layers", settings.fp32_layers},
                    {"cache_entries", file.cache.size()},
                    {"cache_bytes", cache_bytes},
                    {"plugins", Json::array()}};
  for (const auto& [key, library] : settings.plugins) {
    json["engine"]["plugins"].push_back({{"op_type", key.op_type},
                                         {"version", key.version},
                                         {"namespace", key.name_space},
                                         {"library", library}});
  }
  return json;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string shape_text(const Json& shape) {
  std::vector<std::string> axes;
  for (const Json& axis : shape) axes.push_back(axis.is_null() ? "?" : text_of(axis));
  return shape.is_null() ? "any shape" : '[' + engine::join(axes, ", ") + ']';
}

std::string pairs_text(const Json& object) {
  std::vector<std::string> pairs;
  for (const auto& item : object.items()) {
    pairs.push_back(item.key() + ' ' +
                    (item.value().is_array() ? shape_text(item.value()) : text_of(item.value())));
  }
  return engine::join(pairs, ", ");
}

Table engine_rows(const Json& engine) {
  Table rows = {{"engine", fmt::format("{} for {}, by Tempra {}", text_of(engine["precision"]),
                                       text_of(engine["device"]), text_of(engine["release"]))},
                {"cache", fmt::format("{} entries, {}", text_of(engine["cache_entries"]),
                                      quantity_text(engine["cache_bytes"], "B"))}};
  for (const Json& set : engine["shapes"]) rows.push_back({"tuned for", pairs_text(set)});
  for (const Json& layer : engine["fp32_layers"]) rows.push_back({"kept in fp32", text_of(layer)});
  for (const Json& need : engine["plugins"]) {
    const plugins::Key key{need["op_type"], need["version"], need["namespace"]};
    rows.push_back({"needs plugin", key.text() + " from " + text_of(need["library"])});
  }
  return rows;
}

Table table_of(const Json& json) {
  Table rows = json.contains("engine") ? engine_rows(json["engine"]) : Table{};
  rows.push_back(
      {"model", fmt::format("IR version {}, {}", text_of(json["ir_version"]), pairs_text(json["opsets"]))});
  rows.push_back({"producer", text_of(json["producer"]) + ' ' + text_of(json["producer_version"])});
  for (const std::string side : {"input", "output"}) {
    for (const Json& info : json[side + 's']) {
      rows.push_back({side, fmt::format("{}: {} {}", text_of(info["name"]), text_of(info["type"]),
                                        shape_text(info["shape"]))});
    }
  }
  rows.push_back({"weights", fmt::format("{} numbers, {}", text_of(json["parameters"]),
                                         quantity_text(json["weight_bytes"], "B"))});
  rows.push_back({"nodes", text_of(json["nodes"]) + ": " + pairs_text(json["operators"])});
  for (const Json& reason : json["unsupported"]) {
    for (const std::string& line : split(text_of(reason), '\n')) rows.push_back({"unsupported", line});
  }
  return rows;
}

class Inspect : public Command {
  std::vector<Option> options() override {
    return {{"MODEL", &model_, "", "An ONNX file or an engine", true}, {"--json", &json_, "", "Print JSON"}};
  }

  int run() override {
    const Json json = engine::is_engine_file(model_) ? describe_engine() : describe(onnx::read_model(model_));
    json_ ? fmt::print("{}", json_text(json)) : print_table(table_of(json), "ll");
    return 0;
  }

  Json describe_engine() const {
    const Bytes bytes = map_file(model_);
    return engine::naming(model_, [&] { return describe(engine::parse_file(bytes)); });
  }

  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace tempra::cli
