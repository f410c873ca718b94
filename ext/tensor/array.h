// An immutable value: its type, and its bytes in the same block. It is filled once, by whoever made it.
#pragma once

#include "tensor/foreign.h"
#include "tensor/type.h"

namespace mg {

struct Array {
  enum Storage : uint8_t {
    Owned,
    View,      // another array's bytes
    Boxed,     // one Foreign
    Abstract,  // none: it stands for any value of its type while a rule is traced
  };

  uint32_t refs = 0;
  Storage storage = Owned;
  Ref<Type> type;
  void* data = nullptr;
  Ref<Array> base;
  uint32_t trace = 0, traced_as = 0;  // the trace that made this array, and its value on that trace's tape
  uint32_t walk = 0, walked_as = 0;   // scratch for the walk that lays a graph out

  static Ref<Array> make(Type* type);  // uninitialised
  static Ref<Array> filled(Type* type, double value);
  static Ref<Array> view(Array& of, Type* type);
  static Ref<Array> abstract(Type* type);
  static Ref<Array> box(Foreign object);
  static void destroy(Array* array);

  const Foreign& boxed() const { return *static_cast<const Foreign*>(data); }
  double at(int64_t index) const;
  bool same_bits(const Array& other) const;
};

}  // namespace mg
