// The one exception that the core throws for bad input; Python sees it as the built-in error of the same kind.
#pragma once

#include <stdexcept>
#include <string>

namespace mg {

struct Error : std::runtime_error {
  enum Kind { Value, Type, Index, Runtime, Memory };
  Kind kind;
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind(kind) {}
};

}  // namespace mg
