#include "tempra/options.h"

#include "core/dtype.h"

namespace tempra {

Precision parse_precision(std::string_view name) {
  for (const Precision precision : {Precision::FP32, Precision::TF32, Precision::FP16, Precision::BF16}) {
    if (name == name_of(precision)) return precision;
  }
  fail("\"{}\" is not a precision. Use fp32, tf32, fp16 or bf16.", name);
}

DType parse_dtype(std::string_view name) {
  if (name == "fp16") return DType::F16;
  if (name == "bf16") return DType::BF16;
  if (name == "fp32") return DType::F32;
  if (const std::optional<DType> type = dtype_named(name)) return *type;
  fail("\"{}\" is not an element type. Use NumPy's name for it, such as float16 or int32.", name);
}

}  // namespace tempra
