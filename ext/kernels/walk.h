// A way through a tensor's elements, given by a stride for each axis: a broadcast, a transpose or a slice.
#pragma once

#include "kernels/simd/routines.h"

namespace mg {

class Walk {
 public:
  Walk(const Shape& shape, const Shape& strides, size_t item_size);

  // Copies the elements from the `begin`-th on the way to the `end`-th into `out`, one after another.
  void read(const void* source, int64_t begin, int64_t end, void* out) const;
  void read_all(const void* source, void* out) const;
  // The reverse of `read_all`.
  void write_all(const void* values, void* target) const;

  // Where the `index`-th element lies, in elements.
  int64_t offset(int64_t index) const { return offset(index, axes_.size()); }

 private:
  struct Axis {
    int64_t extent, stride;
  };
  int64_t offset(int64_t index, size_t rank) const;

  std::vector<Axis> axes_;  // at least two, merged where one continues the other
  int64_t item_, size_ = 1;
  Gather gather_;
};

}  // namespace mg
