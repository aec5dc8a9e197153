#include "cuda/generate/wgmma.h"

#include <fmt/format.h>

namespace tempra::cuda {

std::string define_wgmma(std::string_view name, Precision precision, int columns, Operands operands) {
  const int sums = columns / 2;
  std::string slots, outputs;
  for (int i = 0; i < sums; ++i) {
    slots += fmt::format("{}%{}", i == 0 ? "" : ", ", i);
    outputs += fmt::format("{}\"+f\"(d[{}])", i == 0 ? "" : ", ", i);
  }
  const bool shared = operands == Operands::Shared, tf32 = precision == Precision::TF32;
  const std::string instruction =
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {{{3}}}, {4}, %{5}, p, 1, 1{6};",
                  columns, tf32 ? 8 : 16,
                  tf32                           ? "tf32"
                  : precision == Precision::FP16 ? "f16"
                                                 : "bf16",
                  slots,
                  shared ? fmt::format("%{}", sums + 2)
                         : fmt::format("{{%{}, %{}, %{}, %{}}}", sums + 2, sums + 3, sums + 4, sums + 5),
                  sums + 1,
                  tf32                              ? ""
                  : shared                          ? ", 0, 0"
                  : operands == Operands::Registers ? ", 0"
                                                    : ", 1");
  return fmt::format(
      "TEMPRA_INLINE void {}(float* d, {} a, u64 b, int add) {{\n"
      "  asm volatile(\"{{.reg .pred p; setp.ne.b32 p, %{}, 0; {}}}\"\n"
      "    : {} : \"r\"(add), \"l\"(b), {});\n}}\n",
      name, shared ? "u64" : "const u32*", sums, instruction, outputs,
      shared ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))");
}

}  // namespace tempra::cuda
