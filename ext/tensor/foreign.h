// An owned reference to an object of the host language, which the core stores and hands back but never looks into.
#pragma once

#include <utility>

namespace mg {

namespace host {
void retain(void* object);
void release(void* object) noexcept;  // may run users' code
}  // namespace host

class Foreign {
 public:
  Foreign() = default;
  explicit Foreign(void* object) : object_(object) {
    if (object_) host::retain(object_);
  }
  Foreign(const Foreign& other) : Foreign(other.object_) {}
  Foreign(Foreign&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Foreign& operator=(Foreign other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Foreign() {
    if (object_) host::release(object_);
  }

  void* get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  void* object_ = nullptr;
};

}  // namespace mg
