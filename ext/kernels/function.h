// The functions that are applied element by element.
#pragma once

#include <cstdint>

namespace mg {

// clang-format off
enum class Function : uint8_t {
  Copy, Cast, Powi,  // Cast's parameter is the dtype to cast to, and Powi's is the exponent
  Neg, Abs, Sign, Square, Relu,
  Sqrt, Reciprocal, Exp, Log, Log1p, Expm1, Sin, Cos, Tan, Tanh, Sigmoid, Softplus, Erf, Floor, Ceil, Rint,
  IsNan, IsInf, IsFinite, Not,
  Add, Sub, Mul, Div, Pow, Maximum, Minimum,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, And, Or,
  Where,
};
// clang-format on

constexpr int arity(Function function) { return function == Function::Where ? 3 : function >= Function::Add ? 2 : 1; }

constexpr bool gives_bool(Function function) {
  return (function >= Function::IsNan && function <= Function::Not) ||
         (function >= Function::Equal && function <= Function::Or);
}

}  // namespace mg
