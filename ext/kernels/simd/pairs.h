// Loops for a product and a sum, or two products, that follow each other. Storing a block takes as long as computing
// it, so these do two ops in little more than the time of one.
#pragma once

#include "kernels/simd/routines.h"
#include "kernels/simd/vector.h"

namespace mg {
namespace {

enum class Arithmetic { Add, Sub, SubFrom, Mul };

template <Arithmetic op, class T>
MG_INLINE T combine(T a, T b) {
  if constexpr (op == Arithmetic::Add) return a + b;
  if constexpr (op == Arithmetic::Sub) return a - b;
  if constexpr (op == Arithmetic::SubFrom) return b - a;
  if constexpr (op == Arithmetic::Mul) return a * b;
}

template <class T, Arithmetic inner, Arithmetic outer, Single single, bool single_c>
void pair(const void* first, const void* second, const void* third, void* out, int64_t n) {
  using V = Vector<T>;
  constexpr bool single_a = single == Single::First, single_b = single == Single::Second;
  const T *a = static_cast<const T*>(first), *b = static_cast<const T*>(second), *c = static_cast<const T*>(third);
  const V all_a = V::all(*a), all_b = V::all(*b), all_c = V::all(*c);
  T* y = static_cast<T*>(out);
  int64_t i = 0;
  for (; i + 4 * V::lanes <= n; i += 4 * V::lanes) {
    MG_UNROLL for (int j = 0; j < 4 * V::lanes; j += V::lanes) {
      const V middle = combine<inner>(single_a ? all_a : V::load(a + i + j), single_b ? all_b : V::load(b + i + j));
      combine<outer>(middle, single_c ? all_c : V::load(c + i + j)).store(y + i + j);
    }
  }
  for (; i < n; ++i)
    y[i] = combine<outer>(combine<inner>(a[single_a ? 0 : i], b[single_b ? 0 : i]), c[single_c ? 0 : i]);
}

template <class T, Arithmetic inner, Arithmetic outer>
Loop pair_for(Pair wanted) {
  using enum Single;
  constexpr Loop loops[3][2] = {
      {pair<T, inner, outer, Neither, false>, pair<T, inner, outer, Neither, true>},
      {pair<T, inner, outer, First, false>, pair<T, inner, outer, First, true>},
      {pair<T, inner, outer, Second, false>, pair<T, inner, outer, Second, true>},
  };
  return loops[int(wanted.inner_single)][wanted.single_c];
}

template <class T>
Loop find_pair(Pair wanted) {
  using enum Arithmetic;
  const auto is = [&](Function inner, Function outer) { return wanted.inner == inner && wanted.outer == outer; };
  if (is(Function::Mul, Function::Mul)) return pair_for<T, Mul, Mul>(wanted);
  if (is(Function::Mul, Function::Add)) return pair_for<T, Mul, Add>(wanted);
  if (is(Function::Mul, Function::Sub))
    return wanted.swapped ? pair_for<T, Mul, SubFrom>(wanted) : pair_for<T, Mul, Sub>(wanted);
  if (is(Function::Add, Function::Mul)) return pair_for<T, Add, Mul>(wanted);
  if (is(Function::Sub, Function::Mul)) return pair_for<T, Sub, Mul>(wanted);
  return nullptr;
}

}  // namespace
}  // namespace mg
