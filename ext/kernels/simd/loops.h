// Each elementwise function and cast, as a loop for each dtype. float16 has casts only: it computes in float32.
#pragma once

#include "kernels/half.h"
#include "kernels/simd/elementary.h"
#include "kernels/simd/routines.h"

namespace mg {
namespace {

using Bool = uint8_t;

// Integers wrap around, as NumPy's do, by computing without a sign.
template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, int32_t>, uint32_t,
                                    std::conditional_t<std::is_same_v<T, int64_t>, uint64_t, T>>;

// GCC takes MG_INDEPENDENT at its word. Clang still falls back on scalar code when `out` is an operand, unless each
// turn reads all that it needs before it writes.
#if defined(__GNUC__) && !defined(__clang__)
constexpr bool kReadFirst = false;
#else
constexpr bool kReadFirst = true;
#endif

// Floats go several vectors a turn, or a loop as simple as a sum would be held back by its own counting.
template <class T, bool simple, class Result, class Element>
MG_INLINE void each_element(Result* out, int64_t n, Element element) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T> && (simple || kReadFirst)) {
    for (constexpr int turn = 4 * Vector<T>::lanes; i + turn <= n; i += turn) {
      Result results[turn], *const to = kReadFirst ? results : out + i;
      MG_INDEPENDENT for (int j = 0; j < turn; ++j) to[j] = element(i + j);
      for (int j = 0; kReadFirst && j < turn; ++j) out[i + j] = results[j];
    }
  }
  MG_INDEPENDENT for (; i < n; ++i) out[i] = element(i);
}

template <class T, class F>
MG_FLATTEN void unary(const void* a, const void*, const void*, void* out, int64_t n) {
  const T* x = static_cast<const T*>(a);
  auto* y = static_cast<decltype(F{}(T{}))*>(out);
  if (n == 1) return void(*y = F{}(*x));
  each_element<T, false>(y, n, [=](int64_t i) { return F{}(x[i]); });
}

template <class T, class F, Single single>
MG_FLATTEN void binary(const void* a, const void* b, const void*, void* out, int64_t n) {
  const T *x = static_cast<const T*>(a), *y = static_cast<const T*>(b);
  auto* z = static_cast<decltype(F{}(T{}, T{}))*>(out);
  if constexpr (single == Single::Neither) {
    if (n == 1) return void(*z = F{}(*x, *y));
    each_element<T, true>(z, n, [=](int64_t i) { return F{}(x[i], y[i]); });
  } else if constexpr (single == Single::First) {
    const T first = *x;
    each_element<T, true>(z, n, [=](int64_t i) { return F{}(first, y[i]); });
  } else {
    const T second = *y;
    each_element<T, true>(z, n, [=](int64_t i) { return F{}(x[i], second); });
  }
}

template <class T, class F>
Loop unary_loop(F) {
  return unary<T, F>;
}

template <class T, class F>
Loop binary_loop(Single single, F) {
  if (single == Single::Neither) return binary<T, F, Single::Neither>;
  if constexpr (std::is_floating_point_v<T>) {
    return single == Single::First ? binary<T, F, Single::First> : binary<T, F, Single::Second>;
  }
  return nullptr;  // the caller spreads the single value over a block instead
}

template <class T>
void fill(const void* a, const void*, const void*, void* out, int64_t n) {
  const T value = *static_cast<const T*>(a);
  for (int64_t i = 0; i < n; ++i) static_cast<T*>(out)[i] = value;
}

template <class T>
void copy(const void* a, const void*, const void*, void* out, int64_t n) {
  std::memmove(out, a, size_t(n) * sizeof(T));
}

template <class T>
void where(const void* condition, const void* a, const void* b, void* out, int64_t n) {
  MG_INDEPENDENT for (int64_t i = 0; i < n; ++i) {
    const T x = static_cast<const T*>(a)[i], y = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const Bool*>(condition)[i] ? x : y;
  }
}

// By repeated squaring, on a stretch at a time so that each multiplication is a vector loop.
template <class T>
void powi(const void* a, const void* b, const void*, void* out, int64_t n) {
  using W = Wrapping<T>;
  constexpr int64_t stretch = 256;
  const int64_t exponent = *static_cast<const int64_t*>(b);
  const uint64_t size = exponent < 0 ? 0 - uint64_t(exponent) : uint64_t(exponent);
  for (int64_t start = 0; start < n; start += stretch) {
    const int64_t count = least(stretch, n - start);
    const W* x = static_cast<const W*>(a) + start;
    W *y = static_cast<W*>(out) + start, base[stretch];
    for (int64_t i = 0; i < count; ++i) base[i] = x[i];
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t i = 0; exponent < 0 && i < count; ++i) base[i] = 1 / base[i];
    }
    for (int64_t i = 0; i < count; ++i) y[i] = size & 1 ? base[i] : W(1);
    for (uint64_t rest = size >> 1; rest; rest >>= 1) {
      for (int64_t i = 0; i < count; ++i) base[i] *= base[i];
      for (int64_t i = 0; (rest & 1) && i < count; ++i) y[i] *= base[i];
    }
  }
}

// A huge angle passes through the vector loop unchanged, which is how the library's function finds it afterwards.
template <bool cosine>
void sine(const void* a, const void*, const void*, void* out, int64_t n) {
  const float* x = static_cast<const float*>(a);
  float* y = static_cast<float*>(out);
  int any_huge = 0;
  MG_INDEPENDENT for (int64_t i = 0; i < n; ++i) {
    const bool huge = magnitude(x[i]) > kLargestAngle;
    y[i] = choose(huge, x[i], sine_of<cosine>(x[i]));
    any_huge |= huge;
  }
  for (int64_t i = 0; any_huge && i < n; ++i) {
    if (magnitude(y[i]) > kLargestAngle) y[i] = cosine ? cosf(y[i]) : sinf(y[i]);
  }
}

template <class T>
T integer_power(T base, T exponent) {
  if (exponent < 0) refuse_negative_power(exponent);
  Wrapping<T> result = 1;
  for (auto square = Wrapping<T>(base); exponent; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return T(result);
}

#define MG_UNARY(name, ...) \
  case Function::name:      \
    return unary_loop<T>([](T x) { return __VA_ARGS__; })
#define MG_BINARY(name, ...) \
  case Function::name:       \
    return binary_loop<T>(single, [](T a, T b) { return __VA_ARGS__; })
#define MG_LIBM(name, ...) T(sizeof(T) == 4 ? name##f(__VA_ARGS__) : name(__VA_ARGS__))

template <class T>
Loop float_loop(Function function, Single single) {
  if constexpr (std::is_same_v<T, float>) {
    if (function == Function::Sin) return sine<false>;
    if (function == Function::Cos) return sine<true>;
    if (function == Function::Erf) return unary_loop<T>([](T x) { return erf_of(x); });
  }
  switch (function) {
    MG_UNARY(Neg, -x);
    MG_UNARY(Abs, magnitude(x));
    MG_UNARY(Sign, x > 0 ? T(1) : x < 0 ? T(-1) : x == 0 ? T(0) : x);
    MG_UNARY(Sqrt, MG_LIBM(sqrt, x));
    MG_UNARY(Reciprocal, 1 / x);
    MG_UNARY(Exp, exp_of(x));
    MG_UNARY(Log, log_of(x));
    MG_UNARY(Log1p, log1p_of(x));
    MG_UNARY(Expm1, expm1_of(x));
    MG_UNARY(Sin, MG_LIBM(sin, x));
    MG_UNARY(Cos, MG_LIBM(cos, x));
    MG_UNARY(Tan, MG_LIBM(tan, x));
    MG_UNARY(Tanh, tanh_of(x));
    MG_UNARY(Sigmoid, sigmoid_of(x));
    MG_UNARY(Softplus, softplus_of(x));
    MG_UNARY(Erf, MG_LIBM(erf, x));
    MG_UNARY(Floor, MG_LIBM(floor, x));
    MG_UNARY(Ceil, MG_LIBM(ceil, x));
    MG_UNARY(Rint, MG_LIBM(rint, x));
    MG_UNARY(IsNan, Bool(x != x));
    MG_UNARY(IsInf, Bool(magnitude(x) == T(INFINITY)));
    MG_UNARY(IsFinite, Bool(magnitude(x) < T(INFINITY)));
    MG_BINARY(Div, a / b);
    MG_BINARY(Pow, b == T(0.5) && a > 0 ? MG_LIBM(sqrt, a) : MG_LIBM(pow, a, b));
    default:
      return nullptr;
  }
}

template <class T>
Loop integer_loop(Function function, Single single) {
  switch (function) {
    MG_UNARY(Neg, T(0 - Wrapping<T>(x)));
    MG_UNARY(Abs, x < 0 ? T(0 - Wrapping<T>(x)) : x);
    MG_UNARY(Sign, T((x > 0) - (x < 0)));
    MG_BINARY(Pow, integer_power(a, b));
    default:
      return nullptr;
  }
}

template <class T>
Loop number_loop(Function function, Single single) {
  using W = Wrapping<T>;
  switch (function) {
    MG_UNARY(Square, T(W(x) * W(x)));
    MG_UNARY(Relu, x <= 0 ? T(0) : x);
    MG_BINARY(Add, T(W(a) + W(b)));
    MG_BINARY(Sub, T(W(a) - W(b)));
    MG_BINARY(Mul, T(W(a) * W(b)));
    case Function::Powi:
      return powi<T>;
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return float_loop<T>(function, single);
      } else {
        return integer_loop<T>(function, single);
      }
  }
}

template <class T>
Loop any_loop(Function function, Single single) {
  switch (function) {
    MG_BINARY(Maximum, ((a > b) | (a != a)) ? a : b);
    MG_BINARY(Minimum, ((a < b) | (a != a)) ? a : b);
    MG_BINARY(Equal, Bool(a == b));
    MG_BINARY(NotEqual, Bool(a != b));
    MG_BINARY(Less, Bool(a < b));
    MG_BINARY(LessEqual, Bool(a <= b));
    MG_BINARY(Greater, Bool(a > b));
    MG_BINARY(GreaterEqual, Bool(a >= b));
    default:
      break;
  }
  if constexpr (std::is_same_v<T, Bool>) {
    switch (function) {
      MG_UNARY(Not, Bool(!x));
      case Function::Mul:
        MG_BINARY(And, Bool((a != 0) & (b != 0)));
      case Function::Add:
        MG_BINARY(Or, Bool((a | b) != 0));
      default:
        return nullptr;
    }
  } else {
    return number_loop<T>(function, single);
  }
}

#undef MG_UNARY
#undef MG_BINARY
#undef MG_LIBM

// Copy and Where only move values.
template <class T>
Loop moving_loop(Function function, Single single) {
  return function == Function::Where ? where<T> : single == Single::First ? fill<T> : copy<T>;
}

Loop find_loop(Function function, DType dtype, Single single) {
  const bool moves = function == Function::Copy || function == Function::Where;
  switch (dtype) {
    case DType::Bool:
      return moves ? moving_loop<Bool>(function, single) : any_loop<Bool>(function, single);
    case DType::Int32:
      return moves ? moving_loop<int32_t>(function, single) : any_loop<int32_t>(function, single);
    case DType::Int64:
      return moves ? moving_loop<int64_t>(function, single) : any_loop<int64_t>(function, single);
    case DType::Float16:
      return moves ? moving_loop<uint16_t>(function, single) : nullptr;
    case DType::Float32:
      return moves ? moving_loop<float>(function, single) : any_loop<float>(function, single);
    case DType::Float64:
      return moves ? moving_loop<double>(function, single) : any_loop<double>(function, single);
    default:
      return nullptr;
  }
}

using Half = uint16_t;

template <class To, class From>
MG_INLINE To convert(From x) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(from_half(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return to_half(double(x));
  } else if constexpr (std::is_same_v<To, Bool> || std::is_same_v<From, Bool>) {
    return To(x != 0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // NaN and values out of range give the lowest integer, as NumPy does on x86.
    constexpr To lowest = To(Wrapping<To>{1} << (8 * sizeof(To) - 1));
    return magnitude(x) < -From(lowest) ? To(x) : lowest;
  } else {
    return To(x);
  }
}

template <class From, class To>
void cast(const void* a, const void*, const void*, void* out, int64_t n) {
  const From* x = static_cast<const From*>(a);
  To* y = static_cast<To*>(out);
  int64_t i = 0;
#ifdef __AVX2__
  if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    for (; i + 8 <= n; i += 8) {
      _mm256_storeu_ps(y + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x + i))));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    for (; i + 8 <= n; i += 8) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(y + i), _mm256_cvtps_ph(_mm256_loadu_ps(x + i), 0));
    }
  }
#endif
  for (; i < n; ++i) y[i] = convert<To>(x[i]);
}

template <class From>
Loop cast_from(DType to) {
  constexpr Loop loops[] = {cast<From, Bool>, cast<From, int32_t>, cast<From, int64_t>,
                            cast<From, Half>, cast<From, float>,   cast<From, double>};
  return loops[int(to)];
}

Loop find_cast(DType from, DType to) {
  constexpr Loop (*finders[])(DType) = {cast_from<Bool>, cast_from<int32_t>, cast_from<int64_t>,
                                        cast_from<Half>, cast_from<float>,   cast_from<double>};
  return finders[int(from)](to);
}

}  // namespace
}  // namespace mg
