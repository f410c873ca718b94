// Matrix products for x86 CPUs with AVX-512. They alone are held back by arithmetic, and not by memory.
#include "kernels/simd/panel.h"

namespace mg {
extern const Multiplier kAvx512Float32 = kMultiplier<float>, kAvx512Float64 = kMultiplier<double>;
}
