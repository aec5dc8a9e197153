#include <cmath>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// [B, S, heads * D] -> [B, S, heads, D]
Value split_heads(Value x, std::int64_t heads) {
  const Dim width = divided(x.builder(), x.dim(2), positive(heads, "the number of heads"), "the hidden size");
  return reshape(x, {x.dim(0), x.dim(1), heads, width});
}

Value merge_heads(Value x) { return reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}); }
Value swap_heads_and_time(Value x) { return transpose(x, {0, 2, 1, 3}); }

/// Repeats each head until there are `heads`.
Value share_heads(Value x, int axis, const Dim& heads) {
  return repeat(x, axis, divided(x.builder(), heads, x.dim(axis), "the number of heads"));
}

/// Input `i` as [B, heads, S, D].
Value by_head(Node& n, std::size_t i, std::string_view heads) {
  if (n.input(0).rank() != 3) return n.input(i, 4);
  return swap_heads_and_time(split_heads(n.input(i, 3), n.attr<std::int64_t>(heads)));
}

double default_scale(Node& n, Value q) { return 1 / std::sqrt(static_cast<double>(n.fixed(q.dim(-1)))); }

Value scaled_scores(Node& n, Value q, Value k) {
  const double scale = n.has_attr("scale") ? n.attr<float>("scale") : default_scale(n, q);
  return matmul(q, transpose(share_heads(k, 1, q.dim(1)), {0, 1, 3, 2})) * scale;
}

/// Which keys each query may see by position alone. Null if all.
Value visible_keys(Node& n, const Dim& queries, const Dim& keys) {
  Builder& builder = n.builder();
  const Value key = counting(builder, keys, 1, 2);
  Value query = counting(builder, queries, 0, 2), visible;
  const auto restrict = [&](Value condition) { visible = visible ? visible & condition : condition; };
  if (n.has_input(6)) restrict(key < along(as_indices(n.input(6, 1)), 0, 4));
  if (n.has_input(4)) {
    query = query + builder.dim(n.input(4).dim(2));
  } else if (n.has_input(6)) {
    query = query + along(as_indices(n.input(6)), 0, 4) - builder.dim(queries);
  }
  if (n.flag("is_causal")) restrict(key <= query);
  if (const auto left = n.attr("left_window_size", -1); left >= 0) restrict(query - key <= left);
  if (const auto right = n.attr("right_window_size", -1); right >= 0) restrict(key - query <= right);
  return visible;
}

/// What the masks add to the scores. Null if nothing.
Value attention_bias(Node& n, Value scores) {
  const Value zero = n.builder().scalar(0, scores.dtype());
  Value bias;
  if (n.has_input(3)) {
    const Value mask = n.input(3);
    expect_rank_at_least(mask, 1);
    bias = mask.dtype() == DType::Bool ? where(mask, zero, -kInfinity) : cast(mask, scores.dtype());
    if (n.opset() >= 24 || mask.dim(-1) != 1)
      bias = pad_axis(bias, -1, 0, max(scores.dim(3) - mask.dim(-1), 0), -kInfinity);
  }
  const Value visible = visible_keys(n, scores.dim(2), scores.dim(3));
  return visible ? where(visible, bias ? bias : zero, -kInfinity) : bias;
}

Values attention(Node& n) {
  const Value q = by_head(n, 0, "q_num_heads");
  Value k = by_head(n, 1, "kv_num_heads"), v = by_head(n, 2, "kv_num_heads");
  if (n.has_input(4) || n.has_input(5)) {
    k = concat({n.input(4), k}, 2);
    v = concat({n.input(5), v}, 2);
  }
  const Value scores = scaled_scores(n, q, k), bias = attention_bias(n, scores);
  const float cap = n.attr("softcap", 0.0F);
  const Value capped = cap > 0 ? cap * tanh(scores / cap) : scores;
  const Value biased = bias ? capped + broadcast_to(bias, scores.shape()) : capped;
  Value weights = softmax(biased, 3), y = matmul(weights, share_heads(v, 1, q.dim(1)));
  if (n.has_input(3) || n.has_input(6) || n.attr("left_window_size", -1) >= 0) {
    const Value sees_nothing = equal(reduce(bias, Combine::Max, {bias.rank() - 1}), -kInfinity);
    weights = where(sees_nothing, 0, weights);
    y = where(sees_nothing, 0, y);
  }
  const Values stages{scores, capped, biased, weights};
  const std::int64_t stage = n.attr("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    fail("qk_matmul_output_mode must be from 0 to 3, but is {}", stage);
  return {n.input(0).rank() == 3 ? merge_heads(swap_heads_and_time(y)) : y, k, v, stages[stage]};
}

Value flex_attention(Node& n) {
  const Value q = n.input(0, 4);
  const DType type = n.dtype("softmax_precision", q.dtype());
  const auto modified = [&](std::string_view graph, Value x) {
    if (!n.has_attr(graph)) return x;
    const Values results = tensors_of(n.call(graph, {cast(x, type)}));
    expect_count(results.size(), 1, "the subgraph's outputs");
    return cast(with_shape(results[0], x.shape(), "the subgraph's output"), x.dtype());
  };
  const Value weights = softmax(modified("score_mod", scaled_scores(n, q, n.input(1, 4))), 3);
  return matmul(modified("prob_mod", weights), share_heads(n.input(2, 4), 1, q.dim(1)));
}

Value rotary_embedding(Node& n) {
  const bool packed = n.input(0).rank() == 3;
  const Value x = packed ? split_heads(n.input(0), n.attr("num_heads", 0)) : n.input(0, 4);
  const Dim width = n.attr("rotary_embedding_dim", 0) > 0 ? n.attr("rotary_embedding_dim", 0) : x.dim(3);
  const Dim half = divided(n.builder(), width, 2, "the rotated size");
  const auto table = [&](std::size_t i) {
    const Value rows = n.has_input(3) ? gather(n.input(i, 2), as_indices(n.input(3, 2)), 0) : n.input(i, 3);
    return unsqueeze(with_shape(rows, {rows.dim(0), rows.dim(1), half}, "the cache"), packed ? 2 : 1);
  };
  const Values parts = split_axis(x, 3, {width, x.dim(3) - width});
  const int pair = n.flag("interleaved") ? 4 : 3;
  const Value pairs =
      reshape(parts[0], joined({part(x.shape(), 0, 3), pair == 4 ? Dims{half, 2} : Dims{2, half}}));
  const Value a = take(pairs, pair, 0), b = take(pairs, pair, 1), cosine = table(1), sine = table(2);
  const Value rotated =
      reshape(stack({cosine * a - sine * b, sine * a + cosine * b}, pair), parts[0].shape());
  const Value y = concat({rotated, parts[1]}, 3);
  return packed ? merge_heads(y) : y;
}

Values linear_attention(Node& n) {
  Builder& builder = n.builder();
  const std::string_view rule = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const std::int64_t key_heads = n.attr<std::int64_t>("kv_num_heads");
  const std::int64_t heads = n.attr("v_num_heads", 0) != 0 ? n.attr("v_num_heads", 0) : key_heads;
  const std::int64_t query_heads = n.attr<std::int64_t>("q_num_heads"),
                     outputs = std::max(heads, query_heads);
  const auto read = [&](std::size_t i, std::int64_t count) {
    return split_heads(widened(n.input(i, 3)), count);
  };
  const Value q = share_heads(read(0, query_heads), 2, outputs),
              k = share_heads(read(1, key_heads), 2, heads), v = read(2, heads);
  const Value decay = rule.starts_with("gated") ? exp(read(4, heads)) : Value();
  const Value beta = rule.ends_with("delta") ? unsqueeze(widened(n.input(5, 3)), 3) : Value();

  const Dims shape{q.dim(0), heads, k.dim(3), v.dim(3)};
  const Value initial = n.has_input(3) ? with_shape(widened(n.input(3)), shape, "past_state")
                                       : full(builder, shape, 0, q.dtype());
  const Value yes = builder.scalar(1, DType::Bool);
  const auto project = [](Value vector, Value state) {
    return squeeze(reduce(unsqueeze(vector, 3) * state, Combine::Sum, {2}), {2});
  };
  const Values results =
      builder.loop(builder.dim(q.dim(1)), yes, {initial}, [&](Value time, const Values& carried) {
        const auto now = [&](Value x) { return gather(x, time, 1); };
        Value state = decay ? carried[0] * unsqueeze(now(decay), 3) : carried[0];
        const Value update = beta ? now(beta) * (now(v) - project(now(k), state)) : now(v);
        state = with_shape(state + unsqueeze(now(k), 3) * unsqueeze(update, 2), shape, "the state");
        Builder::Trip trip{yes, {state}, {project(now(q), share_heads(state, 1, outputs))}};
        if (n.has_output(2)) trip.slices.push_back(state);
        return trip;
      });

  const auto by_batch = [&](Value x) {
    return move_axis(reshape(x, joined({{q.dim(1)}, part(x.shape(), 1)})), 0, 1);
  };
  const double scale = n.attr("scale", 0.0F) != 0 ? n.attr("scale", 0.0F) : default_scale(n, q);
  const DType state_type = n.input(n.has_input(3) ? 3 : 0).dtype();
  Values all{cast(merge_heads(by_batch(results[1])) * scale, n.input(0).dtype()),
             cast(results[0], state_type)};
  if (n.has_output(2)) all.push_back(cast(by_batch(results[2]), state_type));
  return all;
}

}  // namespace

Family transformers() {
  using enum Mode;
  return {"Attention",
          {
              {"Attention", attention, Widened},
              {"LinearAttention", linear_attention},
              {"RotaryEmbedding", rotary_embedding, Widened},
              {"ai.onnx.preview.FlexAttention", flex_attention, Widened},
          }};
}

}  // namespace tempra::lower
