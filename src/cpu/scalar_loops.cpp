#include "cpu/scalar_loops.h"

#include <cstring>

#include "core/dtype.h"
#include "ir/scalar.h"

namespace tempra::cpu {
namespace {

using Accepts = ir::OpcodeInfo::Accepts;

template <class T>
constexpr bool accepts(Accepts accepted) {
  using enum ir::OpcodeInfo::Accepts;
  if constexpr (std::is_same_v<T, bool>) return accepted == Any || accepted == Bits;
  return std::is_integral_v<T> ? accepted != Floats : accepted != Integers && accepted != Bits;
}

template <class T, int kArity, ir::OpcodeInfo::Gives kGives, class F>
void loop(void* results, const void* const* operands, Index count) {
  using Result = std::conditional_t<kGives == ir::OpcodeInfo::Gives::Bool, bool, T>;
  using Wide = Arithmetic<T>;
  auto* __restrict y = static_cast<Result*>(results);
  const auto* a = static_cast<const std::conditional_t<kArity == 3, bool, T>*>(operands[0]);
  const auto* b = static_cast<const T*>(operands[kArity > 1 ? 1 : 0]);
  const auto* c = static_cast<const T*>(operands[kArity - 1]);
  for (Index i = 0; i < count; ++i) {
    if constexpr (kArity == 1) y[i] = Result(F()(Wide(a[i])));
    if constexpr (kArity == 2) y[i] = Result(F()(Wide(a[i]), Wide(b[i])));
    if constexpr (kArity == 3) y[i] = F()(a[i], b[i], c[i]);
  }
}

template <class T, int kArity, Accepts kAccepts, ir::OpcodeInfo::Gives kGives, class F>
simd::Loop loop_of(F /*function*/) {
  if constexpr (accepts<T>(kAccepts)) return loop<T, kArity, kGives, F>;
  return nullptr;
}

template <class T>
simd::Loop loop_for(ir::Opcode opcode) {
  switch (opcode) {
#define TEMPRA_CASE(name, function, arity, accepted, gives)                    \
  case ir::Opcode::name:                                                       \
    return loop_of<T, arity, Accepts::accepted, ir::OpcodeInfo::Gives::gives>( \
        [](auto... x) { return scalar::function(x...); });
    TEMPRA_OPCODES(TEMPRA_CASE)
#undef TEMPRA_CASE
    default: return nullptr;
  }
}

template <class To, class From>
void cast_all(To* __restrict y, const From* __restrict x, Index count) {
  const auto convert = [&](Index i) { y[i] = To(scalar::cast<Arithmetic<To>>(Arithmetic<From>(x[i]))); };
  Index i = 0;
  // Pictures and quantised tensors. The compiler makes vector code of a loop whose length it knows.
  if constexpr (std::is_same_v<To, float> && std::is_integral_v<From> && sizeof(From) <= 4) {
    for (; i + 16 <= count; i += 16) {
      for (Index j = 0; j < 16; ++j) convert(i + j);
    }
  }
  for (; i < count; ++i) convert(i);
}

template <class To, class From>
void cast(void* results, const void* const* operands, Index count) {
  cast_all(static_cast<To*>(results), static_cast<const From*>(operands[0]), count);
}

template <std::size_t kSize>
void copy(void* results, const void* const* operands, Index count) {
  std::memcpy(results, operands[0], count * kSize);
}

}  // namespace

simd::Loop scalar_loop(ir::Opcode opcode, DType type) {
  const simd::Loop found = dispatch(type, [&]<class T>(T) { return loop_for<T>(opcode); });
  ensure(found != nullptr, "an opcode was given a type that it does not take");
  return found;
}

simd::Loop cast_loop(DType to, DType from) {
  return dispatch(to, [&]<class To>(To) {
    return dispatch(from, []<class From>(From) -> simd::Loop { return cast<To, From>; });
  });
}

simd::Loop copy_loop(DType type) {
  return dispatch(type, []<class T>(T) -> simd::Loop { return copy<sizeof(T)>; });
}

}  // namespace tempra::cpu
