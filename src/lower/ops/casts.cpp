#include "lower/codes.h"
#include "lower/registry.h"

namespace tempra::lower {
namespace {

Value cast_input(Node& n, DType type) {
  return converted(n.input(0), type,
                   {n.flag("saturate", true), n.choice("round_mode", {"up", "down", "nearest"})});
}

}  // namespace

Family casts() {
  return {"Casts",
          {
              {"BitCast", [](Node& n) { return bitcast(n.input(0), n.dtype("to")); }},
              {"Cast", [](Node& n) { return cast_input(n, n.dtype("to")); }, Mode::Plain,
               "not from or to strings, complex numbers or float6."},
              {"CastLike", [](Node& n) { return cast_input(n, n.input(1).dtype()); }},
          }};
}

}  // namespace tempra::lower
