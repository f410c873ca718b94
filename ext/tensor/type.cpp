#include "tensor/type.h"

#include <unordered_set>

namespace mg {

namespace {

struct ByLayout {
  size_t operator()(const Layout* layout) const {
    uint64_t hash = static_cast<uint64_t>(layout->dtype) + 1;
    for (int64_t extent : layout->shape) hash = mix(hash, extent + 1);
    return hash;
  }
  bool operator()(const Layout* a, const Layout* b) const { return *a == *b; }
};

// Like the core's other tables it is never destroyed: tensors may outlive static destructors.
auto& types = *new std::unordered_set<const Layout*, ByLayout, ByLayout>;

}  // namespace

Ref<Type> Type::of(const Layout& layout) {
  auto found = types.find(&layout);
  if (found == types.end()) found = types.insert(new Type(layout)).first;
  return static_cast<Type*>(const_cast<Layout*>(*found));
}

Type* Type::scalar(DType dtype) {
  static Type* scalars[static_cast<int>(DType::Object) + 1];
  Type*& type = scalars[static_cast<int>(dtype)];
  if (!type) type = of(Layout(dtype, {})).release();
  return type;
}

void Type::destroy(Type* type) {
  types.erase(type);
  delete type;
}

}  // namespace mg
