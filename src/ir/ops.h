#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/dim.h"
#include "ir/expr.h"

// The primitives. A node's result shapes are in its output types and are not repeated here. Axes are never
// negative. Operands that are combined have one element type, and nothing broadcasts implicitly.
namespace tempra::ir {

class External;
struct Graph;

// Sources.

struct Constant {
  Tensor value;
};
/// The I64 vector 0, 1, 2, ...
struct Iota {};
/// An I64 tensor of constant shape with these elements.
struct DimValue {
  Dims values;
};

/// Applies `expr`, which has one result, to each element of inputs of one shape.
struct Map {
  Expr expr;
};

// Movement.

struct Reshape {};
/// Axis i of the result is axis `order[i]` of the input.
struct Transpose {
  std::vector<int> order;
};
/// Keeps the rank, and repeats axes whose length is 1. An open length may turn out to be 1, or not.
struct Broadcast {};
/// Along each axis, element i of the result is element `starts + i * steps` of the input.
struct Slice {
  Dims starts;
  std::vector<std::int64_t> steps;
};
struct Concat {
  int axis;
};

// Indexing. Indices are I64. A negative one counts from the end, and one out of range is an error.

/// (data [A..., n, B...], indices [I...]) -> [A..., I..., B...]
struct Gather {
  int axis;
};

enum class Combine : std::uint8_t { Replace, Sum, Product, Min, Max };

/// (data [n, B...], indices [k], updates [k, B...]) -> data, with row indices[i] combined with updates[i], in
/// the order of i.
struct Scatter {
  Combine combine;
};

// Reductions. That of no elements is the identity: 0, 1, or the type's highest or lowest (infinite) value.

/// Combines along `axes`, which are ascending and stay with length 1.
struct Reduce {
  Combine combine;
  std::vector<int> axes;
};
/// The I64 position of the first largest or smallest element along `axis`, which stays with length 1.
/// NaN beats every number.
struct ArgReduce {
  int axis;
  bool largest;
};
/// The running sum or product along `axis`, each element included.
struct Cumulate {
  Combine combine;
  int axis;
};
/// (x [A..., n]) -> (values [A..., k], I64 positions [A..., k]), sorted and stable. NaN is the largest.
struct TopK {
  bool largest;
};

/// How a window moves over the spatial axes of a channels-last tensor. Tap t of result position i reads
/// position i * stride + t * dilation - pad. Taps outside the input, on either side, are skipped.
struct Sliding {
  std::vector<std::int64_t> taps, strides, dilations;
  Dims pads;
  bool operator==(const Sliding&) const = default;
};
/// Pools (x [N, S..., C]) -> [N, S'..., C], by Sum or Max.
struct Window {
  Combine combine;
  Sliding sliding;
};

// Products.

/// (a [B..., M, K], b [B..., K, N] or [K, N]) -> [B..., M, N]
struct MatMul {};
/// (x [N, S..., C], weights [O, taps..., C / groups]) -> [N, S'..., O]. There are at least two spatial axes,
/// and the weights' shape is constant.
struct Conv {
  Sliding sliding;
  std::int64_t groups;
};
/// A recurrence over states [B, H]:
/// (x [T, B, X, H], initial [S, B, H], one weight [G, H, H] a stage) -> (state 0 after each t [T, B, H],
/// final [S, B, H]). For each t the stages run in turn. A stage computes p[g, b, i] = sum over j of weight[g,
/// i, j] * state[source, b, j], and then the S new states, element by element, as update(the X slices of
/// x[t], the G products, the S states).
struct Recurrent {
  struct Stage {
    int source;
    Expr update;
  };
  std::vector<Stage> stages;
};

// Kept whole, because one kernel does each far better than its parts.

/// Along the last axis.
struct Softmax {
  bool log = false;
};
/// (x - mean) / sqrt(variance + epsilon) over `axes`, which are ascending. Without `center` the mean is 0.
struct Normalize {
  std::vector<int> axes;
  float epsilon;
  bool center = true;
};
/// (q [B..., M, D], k [B..., N, D], v [B..., N, E], optionally bias [B..., M, N]) ->
/// softmax(scale * q k' + bias) v. Passes make it, for back ends that ask.
struct Attention {
  float scale;
};
/// Interpolates along `axes`, which are ascending:
/// (x, and for each axis I64 positions [n', taps] and weights [n', taps]). Along such an axis, element i of
/// the result is the sum over t of weights[i, t] * x[positions[i, t]]. Positions are in range. x is a float.
struct Resample {
  std::vector<int> axes;
};
/// Greedy suppression: (boxes [P, n, 4] as low y, low x, high y, high x, best first; candidates [P], how many
/// of them take part, I64; threshold, a scalar; limit, an I64 scalar) -> kept [P, n], Bool. A box is kept if
/// fewer than `limit` are so far and its intersection over union with none of them exceeds the threshold.
struct Suppress {};

// What the host decides. Each ends a straight run of kernels. Nodes that mention a symbol come after the node
// that gives it its value, though no edge says so: passes keep that order.

/// Reads an I64 tensor of constant shape, and makes its elements the values of `symbols`. No outputs.
struct ReadSizes {
  std::vector<Symbol> symbols;
};
/// Refuses to run with `message` unless `value` is zero, or with `at_least` unless it is not negative. Each
/// "{}" in the message stands for the next of `shapes`. No inputs or outputs; it does not end a run of
/// kernels.
struct Require {
  Dim value;
  bool at_least;
  std::string message;
  std::vector<Dims> shapes;
};
/// (a Bool scalar, arguments...). Both branches take all arguments. An output length that is a bare symbol
/// takes its value from the tensor.
struct If {
  std::shared_ptr<const Graph> then_branch, else_branch;
};
/// (most trips, an I64 scalar; whether to start, a Bool scalar; carried...; arguments...) -> (carried...,
/// stacked...). The body maps (trip number, carried..., arguments...) to (whether to go on, carried...,
/// slices...). A length of a body's input or of an output that is a bare symbol takes its value from the
/// tensor; after no trips such lengths of stacked outputs are 0.
struct Loop {
  std::shared_ptr<const Graph> body;
  int carried;
};
/// Runs a plugin's kernel, with this many bytes of scratch memory. Operands and results are of any types.
struct Call {
  std::shared_ptr<const External> kernel;
  Dim scratch;
};

using Op = std::variant<Constant, Iota, DimValue, Map, Reshape, Transpose, Broadcast, Slice, Concat, Gather,
                        Scatter, Reduce, ArgReduce, Cumulate, TopK, Window, MatMul, Conv, Recurrent, Softmax,
                        Normalize, Attention, Resample, Suppress, ReadSizes, Require, If, Loop, Call>;

/// "Conv".
std::string_view name_of(const Op& op);

/// Lets std::visit take one lambda for each primitive.
template <class... Fs>
struct Overloaded : Fs... {
  using Fs::operator()...;
};
template <class... Fs>
Overloaded(Fs...) -> Overloaded<Fs...>;

}  // namespace tempra::ir
