// One register of floats, for the loops that a compiler would not vectorise well by itself.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__clang__)
#define MG_INLINE inline __attribute__((always_inline))
#define MG_FLATTEN __attribute__((flatten))
#define MG_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define MG_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define MG_INLINE inline __attribute__((always_inline))
#define MG_FLATTEN __attribute__((flatten))
#define MG_INDEPENDENT _Pragma("GCC ivdep")
#define MG_UNROLL _Pragma("GCC unroll 16")
#else
#define MG_INLINE __forceinline
#define MG_FLATTEN
#define MG_INDEPENDENT __pragma(loop(ivdep))
#define MG_UNROLL
#endif

namespace mg {
namespace {

// a * b + c, rounded once where the CPU can do so quickly.
#if defined(__AVX2__) || defined(__aarch64__) || defined(_M_ARM64)
MG_INLINE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
MG_INLINE double mul_add(double a, double b, double c) { return fma(a, b, c); }
#else
MG_INLINE float mul_add(float a, float b, float c) { return a * b + c; }
MG_INLINE double mul_add(double a, double b, double c) { return a * b + c; }
#endif

template <class T>
MG_INLINE T least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
MG_INLINE T greatest(T a, T b) {
  return a > b ? a : b;
}

#ifdef __AVX2__

template <class T>
struct Vector;

#define MG_VECTOR(T, Register, prefix, suffix)                                                     \
  template <>                                                                                      \
  struct Vector<T> {                                                                               \
    static constexpr int lanes = sizeof(Register) / sizeof(T);                                     \
    Register value;                                                                                \
    static MG_INLINE Vector all(T x) { return {prefix##_set1_##suffix(x)}; }                       \
    static MG_INLINE Vector load(const T* x) { return {prefix##_loadu_##suffix(x)}; }              \
    MG_INLINE void store(T* out) const { prefix##_storeu_##suffix(out, value); }                   \
    MG_INLINE Vector operator+(Vector b) const { return {prefix##_add_##suffix(value, b.value)}; } \
    MG_INLINE Vector operator-(Vector b) const { return {prefix##_sub_##suffix(value, b.value)}; } \
    MG_INLINE Vector operator*(Vector b) const { return {prefix##_mul_##suffix(value, b.value)}; } \
    MG_INLINE Vector max(Vector b) const { return {prefix##_max_##suffix(value, b.value)}; }       \
    MG_INLINE Vector plus_product(Vector a, Vector b) const {                                      \
      return {prefix##_fmadd_##suffix(a.value, b.value, value)};                                   \
    }                                                                                              \
  };
#ifdef __AVX512F__
MG_VECTOR(float, __m512, _mm512, ps)
MG_VECTOR(double, __m512d, _mm512, pd)
#else
MG_VECTOR(float, __m256, _mm256, ps)
MG_VECTOR(double, __m256d, _mm256, pd)
#endif
#undef MG_VECTOR

#else

template <class T>
struct Vector {
  static constexpr int lanes = 16 / sizeof(T);
#ifdef __GNUC__
  typedef T Register __attribute__((vector_size(16)));
#else
  using Register = T[lanes];
#endif
  Register value;

  template <class F>
  static MG_INLINE Vector each(F lane) {
    Vector result{};
    MG_UNROLL for (int i = 0; i < lanes; ++i) result.value[i] = lane(i);
    return result;
  }
  static MG_INLINE Vector all(T x) {
    return each([&](int) { return x; });
  }
  static MG_INLINE Vector load(const T* x) {
    Vector result;
    std::memcpy(&result.value, x, sizeof value);
    return result;
  }
  MG_INLINE void store(T* out) const { std::memcpy(out, &value, sizeof value); }
  MG_INLINE Vector operator+(Vector b) const {
    return each([&](int i) { return value[i] + b.value[i]; });
  }
  MG_INLINE Vector operator-(Vector b) const {
    return each([&](int i) { return value[i] - b.value[i]; });
  }
  MG_INLINE Vector operator*(Vector b) const {
    return each([&](int i) { return value[i] * b.value[i]; });
  }
  MG_INLINE Vector max(Vector b) const {
    return each([&](int i) { return greatest<T>(value[i], b.value[i]); });
  }
  MG_INLINE Vector plus_product(Vector a, Vector b) const {
    return each([&](int i) { return mul_add(a.value[i], b.value[i], value[i]); });
  }
};

#endif

}  // namespace
}  // namespace mg
