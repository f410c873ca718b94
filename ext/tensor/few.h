// A fixed-length list that needs no allocation while it is short, as an op's inputs and outputs nearly always are.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace mg {

template <class T, size_t kInline = 3>
class Few {
 public:
  explicit Few(size_t size) : size_(size), spilled_(size > kInline ? new T[size]() : nullptr) {}

  T* data() { return spilled_ ? spilled_.get() : inline_; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  size_t size() const { return size_; }
  T& operator[](size_t index) { return data()[index]; }

  // The span of libc++ 14 cannot be made from a range.
  operator std::span<T>() { return {data(), size_}; }
  operator std::span<const T>() { return {data(), size_}; }

 private:
  size_t size_;
  std::unique_ptr<T[]> spilled_;
  T inline_[kInline]{};
};

}  // namespace mg
