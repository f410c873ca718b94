// A layout that exists once, so that comparing two is comparing pointers.
#pragma once

#include "tensor/layout.h"
#include "tensor/ref.h"

namespace mg {

struct Type : Layout {
  uint32_t refs = 0;

  static Ref<Type> of(const Layout& layout);
  static Type* scalar(DType dtype);
  static void destroy(Type* type);

  std::string text() const { return name_of(dtype) + (" " + text_of(shape)); }

 private:
  explicit Type(const Layout& layout) : Layout(layout) {}
};

constexpr uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace mg
