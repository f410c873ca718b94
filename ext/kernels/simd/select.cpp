// Chooses the routines for the CPU that we find ourselves on.
#include <cstdlib>
#include <string_view>

#include "kernels/kernel.h"
#include "kernels/simd/routines.h"

#if defined(MINDGRAD_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace mg {

const Limits<float> kFloat32Limits{105, 20, 4};
const Limits<double> kFloat64Limits{750, 42, 6};

extern const Routines kBaseline;

namespace {

#ifdef MINDGRAD_X86
bool has_avx2() {
#ifdef _MSC_VER
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  constexpr int fma_osxsave_f16c = 1 << 12 | 1 << 27 | 1 << 29;
  return (basic[2] & fma_osxsave_f16c) == fma_osxsave_f16c && (extended[1] & 1 << 5) && (_xgetbv(0) & 6) == 6;
#else
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
}
#endif

}  // namespace

const Routines& routines() {
#ifdef MINDGRAD_X86
  extern const Routines kAvx2;
  static const Routines& chosen = []() -> const Routines& {
    const char* variable = std::getenv("MINDGRAD_SIMD");
    const std::string_view limit = variable ? variable : "";
    return limit == "baseline" || !has_avx2() ? kBaseline : kAvx2;
  }();
  return chosen;
#else
  return kBaseline;
#endif
}

const char* instruction_set() { return routines().name; }

void refuse_negative_power(int64_t exponent) {
  throw Error(Error::Value, "an integer cannot be raised to the negative power " + std::to_string(exponent) +
                                "; convert it with .astype(mg.float64) first");
}

}  // namespace mg
