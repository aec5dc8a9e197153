#include "ir/reference/support.h"

namespace tempra::ir::reference {
namespace {

constexpr Index kChunk = 512;

/// One instruction's results for a chunk of elements. They are held in one of four types, which keeps the
/// number of loops small, and are always values that `type` can represent.
struct Register {
  DType type;
  void* data;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

template <class Stored>
using Held = std::conditional_t<std::is_integral_v<Stored> && !std::is_same_v<Stored, std::uint64_t>,
                                std::int64_t, Arithmetic<Stored>>;

template <class F>
void dispatch_held(DType type, F&& f) {
  if (is_float(type)) return type == DType::F64 ? f(double{}) : f(float{});
  return type == DType::U64 ? f(std::uint64_t{}) : f(std::int64_t{});
}

template <class To, class From>
void copy_converted(To* to, const From* from, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = To(from[i]);
}

void load(Register to, const void* from, Index count) {
  dispatch(to.type,
           [&]<class T>(T) { copy_converted(to.as<Held<T>>(), static_cast<const T*>(from), count); });
}

void store(void* to, Register from, Index count) {
  dispatch(from.type, [&]<class T>(T) { copy_converted(static_cast<T*>(to), from.as<Held<T>>(), count); });
}

/// Rounds or wraps what was computed in a wider type.
void narrow(Register x, Index count) {
  dispatch(x.type, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, Held<T>>) {
      for (Held<T>& value : std::span(x.as<Held<T>>(), count)) value = Held<T>(T(value));
    }
  });
}

void cast(Register to, Register from, Index count) {
  dispatch_held(from.type, [&]<class From>(From) {
    const From* x = from.as<From>();
    if (to.type == DType::Bool) {
      for (Index i = 0; i < count; ++i) to.as<std::int64_t>()[i] = x[i] != 0 ? 1 : 0;
    } else if (is_unsigned(to.type)) {
      for (Index i = 0; i < count; ++i) to.as<std::uint64_t>()[i] = scalar::cast<std::uint64_t>(x[i]);
    } else {
      dispatch_held(to.type, [&]<class To>(To) {
        for (Index i = 0; i < count; ++i) to.as<To>()[i] = scalar::cast<To>(x[i]);
      });
    }
  });
}

template <class T>
constexpr bool accepts(OpcodeInfo::Accepts accepted) {
  using enum OpcodeInfo::Accepts;
  return std::is_floating_point_v<T> ? accepted != Integers && accepted != Bits : accepted != Floats;
}

using Operands = std::array<Register, 3>;

template <class T, int kArity, OpcodeInfo::Accepts kAccepts, OpcodeInfo::Gives kGives, class F>
void apply(Register to, const Operands& in, Index count, F f) {
  if constexpr (accepts<T>(kAccepts)) {
    auto* y = to.as<std::conditional_t<kGives == OpcodeInfo::Gives::Bool, std::int64_t, T>>();
    const T *a = in[0].as<T>(), *b = in[1].as<T>(), *c = in[2].as<T>();
    for (Index i = 0; i < count; ++i) {
      if constexpr (kArity == 1) y[i] = f(a[i]);
      if constexpr (kArity == 2) y[i] = f(a[i], b[i]);
      if constexpr (kArity == 3) y[i] = f(in[0].as<std::int64_t>()[i] != 0, b[i], c[i]);
    }
  } else {
    ensure(false, "an opcode was given a type that it does not take");
  }
}

template <class T>
void compute(Opcode opcode, Register to, const Operands& in, Index count) {
  switch (opcode) {
#define TEMPRA_CASE(name, function, arity, accepted, gives)                          \
  case Opcode::name:                                                                 \
    return apply<T, arity, OpcodeInfo::Accepts::accepted, OpcodeInfo::Gives::gives>( \
        to, in, count, [](auto... x) { return scalar::function(x...); });
    TEMPRA_OPCODES(TEMPRA_CASE)
#undef TEMPRA_CASE
    default: return;
  }
}

/// Runs an expression over one chunk of elements at a time.
class Machine {
 public:
  Machine(const Expr& expr, Index width)
      : expr_(expr), memory_(DType::I64, {static_cast<Index>(expr.code.size()) + 1, width}) {}

  Register operator[](std::size_t position) const { return {expr_.code[position].type, row(position)}; }

  void run(const Tensors& in, Index first, Index count) {
    for (std::size_t position = 0; position < expr_.code.size(); ++position) {
      const Instruction& instruction = expr_.code[position];
      const Register to = (*this)[position];
      if (instruction.opcode == Opcode::Input) {
        load(to, elements<std::byte>(in[instruction.args[0]]) + first * size_of(to.type), count);
      } else if (instruction.opcode != Opcode::Constant || first == 0) {
        execute(instruction, to, count);
      }
    }
  }

 private:
  void* row(std::size_t position) const { return elements<Index>(memory_) + position * memory_.shape()[1]; }

  void execute(const Instruction& instruction, Register to, Index count) {
    if (instruction.opcode == Opcode::Constant) {
      dispatch_held(to.type, [&]<class T>(T) {
        std::fill_n(to.as<T>(), count, is_float(to.type) ? T(instruction.real) : T(instruction.integer));
      });
    } else if (instruction.opcode == Opcode::Cast) {
      cast(to, (*this)[instruction.args[0]], count);
    } else if (instruction.opcode == Opcode::Bitcast) {
      store(row(expr_.code.size()), (*this)[instruction.args[0]], count);
      load(to, row(expr_.code.size()), count);
    } else if (instruction.opcode == Opcode::Not && to.type == DType::Bool) {
      const Index* x = (*this)[instruction.args[0]].as<Index>();
      for (Index i = 0; i < count; ++i) to.as<Index>()[i] = x[i] ^ 1;
    } else {
      Operands in{};
      const int arity = info(instruction.opcode).arity;
      for (int i = 0; i < arity; ++i) in[i] = (*this)[instruction.args[i]];
      dispatch_held(in[arity - 1].type, [&]<class T>(T) { compute<T>(instruction.opcode, to, in, count); });
    }
    narrow(to, count);
  }

  const Expr& expr_;
  /// A row for each instruction, and a spare one.
  Tensor memory_;
};

}  // namespace

Tensors map(const Expr& expr, const Tensors& in, const Shape& shape) {
  const Index size = element_count(shape);
  for (const Tensor& input : in) ensure(input.size() == size, "a map's inputs differ in size");
  Tensors results;
  for (std::size_t i = 0; i < expr.results.size(); ++i) results.emplace_back(expr.result_type(i), shape);

  Machine machine(expr, std::min(size, kChunk));
  for (Index first = 0; first < size; first += kChunk) {
    const Index count = std::min(size - first, kChunk);
    machine.run(in, first, count);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Register from = machine[expr.results[i]];
      store(elements<std::byte>(results[i]) + first * size_of(from.type), from, count);
    }
  }
  return results;
}

Tensor convert(const Tensor& x, DType type) {
  if (x.dtype() == type) return x;
  const Expr expr{{{Opcode::Input, x.dtype()}, {Opcode::Cast, type}}, {1}};
  return map(expr, {x}, x.shape())[0];
}

}  // namespace tempra::ir::reference
