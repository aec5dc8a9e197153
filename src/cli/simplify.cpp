#include "tempra/simplify.h"

#include "cli/arguments.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "core/dtype.h"

namespace tempra::cli {
namespace {

Table comparison(const ModelSummary& before, const ModelSummary& after) {
  std::map<std::string, std::pair<std::size_t, std::size_t>> counts;
  std::pair<std::size_t, std::size_t> total;
  for (const auto& [op, count] : before.operators) total.first += counts[op].first = count;
  for (const auto& [op, count] : after.operators) total.second += counts[op].second = count;

  Table table{{"", "before", "after"}};
  const auto add = [&](const std::string& name, std::pair<std::size_t, std::size_t> pair) {
    table.push_back({name, std::to_string(pair.first), std::to_string(pair.second)});
  };
  for (const auto& [op, pair] : counts) add(op, pair);
  add("all nodes", total);
  add("constants", {before.constants, after.constants});
  table.push_back(
      {"their size", quantity_text(before.constant_bytes, "B"), quantity_text(after.constant_bytes, "B")});
  return table;
}

class Simplify : public Command {
  std::vector<Option> options() override {
    return {
        {"IN", &input_, "", "An ONNX file", true},
        {"OUT", &output_, "", "The ONNX file to write; it may be IN itself", true},
        {"--shape", &shapes_, "a=1x3x8x8,...", "Fix the model to these input shapes"},
        {"--check", &check_, "N", "Compare the results before and after on N random inputs"},
    };
  }

  int run() override {
    if (check_ < 0) throw UsageError("--check cannot be negative");
    const SimplifyOptions options{shapes_.empty() ? Shapes() : parse_shapes(shapes_), check_};
    check_output(output_, "");
    const SimplifyReport result = simplify(input_, output_, options);
    for (const std::string& rewrite : result.rewrites) report("rewrote", rewrite);
    print_table(comparison(result.before, result.after), "lrr");
    if (check_ > 0) print_check(result);
    return 0;
  }

  void print_check(const SimplifyReport& result) const {
    std::string shapes;
    for (const auto& [name, shape] : result.checked_shapes) {
      shapes += fmt::format("{}{}={}", shapes.empty() ? "" : ",", name, to_string(shape));
    }
    fmt::print("checked on {} random input{} ({}){}: the largest relative difference is {:.2g}\n", check_,
               check_ == 1 ? "" : "s", shapes,
               result.rewrites.empty() ? "" : ", with the rewrites on both sides", result.difference);
  }

  std::string input_, output_, shapes_;
  int check_ = 0;
};

}  // namespace

std::unique_ptr<Command> simplify_command() { return std::make_unique<Simplify>(); }

}  // namespace tempra::cli
