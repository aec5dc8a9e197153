#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// How often each of the `grams` [P, length] stands in each row of `tokens`, with `skip` tokens between its
/// own.
Value occurrences(Value tokens, Value grams, std::int64_t skip) {
  const std::int64_t length = grams.dim(1).value();
  const Dim places = max(tokens.dim(1) - Dim(length - 1) * (skip + 1), 0);
  Value matches = tokens.builder().scalar(1, DType::Bool);
  for (std::int64_t i = 0; i < length; ++i) {
    const Value seen = slice(tokens, 1, min(i * (skip + 1), tokens.dim(1)), places);
    matches = matches & equal(unsqueeze(seen, 2), take(grams, 1, i));
  }
  return squeeze(reduce(cast(matches, DType::F32), Combine::Sum, {1}), {1});
}

/// The count of each n-gram of the pool, in each row.
Value count_grams(Node& n, Value tokens) {
  constexpr std::int64_t kMostSkips = 1024;
  const Ints &starts = n.attr<Ints>("ngram_counts"), &pool = n.attr<Ints>("pool_int64s");
  const std::int64_t skips = n.attr<std::int64_t>("max_skip_count");
  if (skips > kMostSkips) unsupported("max_skip_count is {}, and the limit is {}", skips, kMostSkips);
  Values counts;
  for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
    const std::int64_t first = starts[length - 1],
                       last = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (first < 0 || first > last || last > std::ssize(pool)) fail("ngram_counts does not fit the pool");
    const Ints some(pool.begin() + first, pool.begin() + last);
    const Value grams = n.builder().constant(Tensor::from(some, {(last - first) / length, length}));
    Value sum = full(n.builder(), {tokens.dim(0), grams.dim(0)}, 0, DType::F32);
    if (length >= n.attr<std::int64_t>("min_gram_length") &&
        length <= n.attr<std::int64_t>("max_gram_length")) {
      for (std::int64_t skip = 0; skip <= (length > 1 ? skips : 0); ++skip)
        sum = sum + occurrences(tokens, grams, skip);
    }
    counts.push_back(sum);
  }
  return concat(counts, 1);
}

Value tf_idf(Node& n) {
  if (n.has_attr("pool_strings")) unsupported("strings are not supported");
  Builder& builder = n.builder();
  const bool batched = n.input(0).rank() != 1;
  const Value counts = count_grams(n, as_indices(batched ? n.input(0, 2) : unsqueeze(n.input(0), 0)));
  const Ints& columns = n.attr<Ints>("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0) fail("ngram_indexes is empty or negative");
  const Value zeros = full(builder, {Dim(std::ranges::max(columns)) + 1, counts.dim(0)}, 0, DType::F32);
  Value y = transpose(scatter(zeros, builder.dims(to_dims(columns)), transpose(counts, {1, 0}), Combine::Sum),
                      {1, 0});

  const std::string_view mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && n.has_attr("weights")) {
    y = y * builder.constant(Tensor::from(n.attr<std::vector<float>>("weights"), {y.dim(1).value()}));
  }
  return batched ? y : squeeze(y, {0});
}

}  // namespace

Family tokens() { return {"Tokens", {{"TfIdfVectorizer", tf_idf, Mode::Plain, "integer tokens only."}}}; }

}  // namespace tempra::lower
