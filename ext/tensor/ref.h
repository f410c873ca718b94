// Shared ownership with the count inside the object. Counts are not atomic: the host's global lock guards them.
#pragma once

#include <cstdint>
#include <utility>

namespace mg {

// T has a `refs` member and a static `destroy(T*)`.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(T* object) : object_(object) {
    if (object_) ++object_->refs;
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  // The old object dies last, when this one is whole again: its death may run users' code.
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && --object_->refs == 0) T::destroy(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref& other) const { return object_ == other.object_; }
  T* release() { return std::exchange(object_, nullptr); }  // the caller takes over the count

 private:
  T* object_ = nullptr;
};

template <class T>
struct Counted {
  mutable uint32_t refs = 0;
  Counted() = default;
  Counted(const Counted&) = delete;
  static void destroy(const T* object) { delete object; }
};

}  // namespace mg
