// The routines for any CPU.
#include "kernels/simd/build.h"

namespace mg {
extern const Routines kBaseline = build_routines("baseline");
}
