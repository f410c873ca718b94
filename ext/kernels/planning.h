// What planners share: checks of their arguments, and ways to make a kernel.
#pragma once

#include <cstring>
#include <initializer_list>
#include <string>
#include <utility>

#include "kernels/kernel.h"

namespace mg {

using Inputs = std::span<const Layout>;
using Attributes = std::span<const Attribute>;
using Plan = std::unique_ptr<Kernel>;

struct NamedPlanner {
  std::string_view name;
  Planner planner;
};

// One piece of a message: words, a number, a shape or a dtype.
struct Words {
  std::string text;
  Words(const char* words);
  Words(int64_t number);
  Words(const Shape& shape);
  Words(DType dtype);
};
[[noreturn]] void fail(Error::Kind kind, std::initializer_list<Words> message);

void expect(Inputs inputs, size_t input_count, Attributes attributes, size_t attribute_count);
void expect_same_dtype(Inputs inputs);
void expect_floats(Inputs inputs);  // of one dtype
int64_t number_of(const Attribute& attribute, const char* name);
DType dtype_of(const Attribute& attribute);
size_t axis_of(const Attribute& attribute, const Shape& shape);
std::vector<bool> axes_of(const Attribute& attribute, const Shape& shape);  // whether each axis is named

Shape broadcast_shapes(Inputs inputs);
Shape strides_of(const Shape& shape);
Shape broadcast_strides(const Shape& from, const Shape& to);

// A tensor seen as three axes: all before one axis, that axis, and all after it.
struct Around {
  int64_t outer = 1, extent = 1, inner = 1;
  Around() = default;
  Around(const Shape& shape, size_t axis);
};

inline const char* bytes_of(const void* data) { return static_cast<const char*>(data); }
inline char* bytes_of(void* data) { return static_cast<char*>(data); }

Plan make_view(Layout output);
Plan make_zeros(std::vector<Layout> outputs);

template <class Run>
Plan make_kernel(std::vector<Layout> outputs, int64_t cost, Run run) {
  struct Closure final : Kernel {
    Run body;
    explicit Closure(Run&& run) : body(std::move(run)) {}
    void run(const void* const* in, void* const* out) const override { body(in, out); }
  };
  Plan kernel(new Closure(std::move(run)));
  kernel->outputs = std::move(outputs);
  kernel->cost = cost;
  return kernel;
}

// Runs `planner` with inputs of dtype `stored` cast to `computed`, and its outputs of that dtype cast to `result`.
Plan plan_converted(Planner planner, Inputs inputs, Attributes attributes, DType stored, DType computed, DType result);

template <Planner planner>
Plan half_as_float(Inputs inputs, Attributes attributes) {
  if (inputs.empty() || inputs[0].dtype != DType::Float16) return planner(inputs, attributes);
  return plan_converted(planner, inputs, attributes, DType::Float16, DType::Float32, DType::Float16);
}

// Products of sizes, for costs, which need not be exact but must not overflow.
int64_t capped_product(int64_t a, int64_t b);

}  // namespace mg
