// Working memory for the length of a scope. Each thread keeps what it used, so a warm kernel allocates nothing.
#pragma once

#include <cstddef>

namespace mg {

constexpr size_t kAlignment = 64;  // a cache line
constexpr size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

class Scratch {
 public:
  explicit Scratch(size_t bytes) : data_(bytes <= sizeof local_ ? local_ : borrow(bytes)) {}
  ~Scratch() {
    if (data_ != local_) give_back();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T = char>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  static char* borrow(size_t bytes);
  static void give_back();

  alignas(kAlignment) char local_[2048];
  char* data_;
};

}  // namespace mg
