// The routines for x86 CPUs with AVX2 and FMA.
#include "kernels/simd/build.h"

namespace mg {
extern const Routines kAvx2 = build_routines("avx2");
}
