// Conversions between float16, held as its 16 bits, and the wider floats. They round to nearest, ties to even.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace mg {

inline float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  float size = exponent ? std::ldexp(float(fraction + 1024), exponent - 25) : std::ldexp(float(fraction), -24);
  if (exponent == 31) size = fraction ? std::numeric_limits<float>::quiet_NaN() : std::numeric_limits<float>::infinity();
  return bits & 0x8000 ? -size : size;
}

inline uint16_t to_half(double value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::fabs(value);
  if (std::isnan(size)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  return sign | uint16_t((exponent + 14) * 1024 + int(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

}  // namespace mg
