#include "kernels/planning.h"

#include <algorithm>

#include "kernels/scratch.h"
#include "kernels/simd/routines.h"

namespace mg {

Words::Words(const char* words) : text(words) {}
Words::Words(int64_t number) : text(std::to_string(number)) {}
Words::Words(const Shape& shape) : text(text_of(shape)) {}
Words::Words(DType dtype) : text(name_of(dtype)) {}

void fail(Error::Kind kind, std::initializer_list<Words> message) {
  std::string text;
  for (const Words& words : message) text += words.text;
  throw Error(kind, text);
}

void expect(Inputs inputs, size_t input_count, Attributes attributes, size_t attribute_count) {
  if (inputs.size() != input_count || attributes.size() != attribute_count) {
    fail(Error::Type, {"takes ", int64_t(input_count), " tensors and ", int64_t(attribute_count),
                       " attributes, but got ", int64_t(inputs.size()), " and ", int64_t(attributes.size())});
  }
  for (const Layout& input : inputs) {
    if (input.dtype == DType::Object) fail(Error::Type, {"takes numbers, but got a Python object; pass a tensor"});
  }
}

void expect_same_dtype(Inputs inputs) {
  for (const Layout& input : inputs) {
    if (input.dtype == inputs[0].dtype) continue;
    fail(Error::Type, {"got both ", inputs[0].dtype, " and ", input.dtype, "; convert one with .astype()"});
  }
}

void expect_floats(Inputs inputs) {
  expect_same_dtype(inputs);
  if (is_float(inputs[0].dtype)) return;
  fail(Error::Type, {"needs floats, but got ", inputs[0].dtype, "; convert with .astype(mg.float32)"});
}

int64_t number_of(const Attribute& attribute, const char* name) {
  if (attribute.size() != 1) fail(Error::Type, {name, " must be one whole number, not ", attribute});
  return attribute[0];
}

DType dtype_of(const Attribute& attribute) {
  const int64_t number = number_of(attribute, "dtype");
  if (number < 0 || number >= int64_t(DType::Object)) {
    fail(Error::Type, {"dtype must be bool, int32, int64, float16, float32 or float64"});
  }
  return DType(number);
}

size_t axis_of(const Attribute& attribute, const Shape& shape) {
  const int64_t axis = number_of(attribute, "axis"), rank = int64_t(shape.size());
  if (rank == 0)
    fail(Error::Value, {"axis ", axis, " is out of range for shape (), which has no axes; reshape to (1,)"});
  if (axis < -rank || axis >= rank) {
    fail(Error::Value, {"axis ", axis, " is out of range for shape ", shape, "; use ", -rank, " to ", rank - 1});
  }
  return size_t(axis < 0 ? axis + rank : axis);
}

std::vector<bool> axes_of(const Attribute& attribute, const Shape& shape) {
  std::vector<bool> named(shape.size());
  for (int64_t number : attribute) {
    const size_t axis = axis_of({number}, shape);
    if (named[axis]) fail(Error::Value, {"axes ", attribute, " repeat an axis of shape ", shape, "; name each once"});
    named[axis] = true;
  }
  return named;
}

Shape broadcast_shapes(Inputs inputs) {
  Shape result;
  for (const Layout& input : inputs) {
    const Shape& shape = input.shape;
    if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t back = 1; back <= shape.size(); ++back) {
      int64_t& extent = result[result.size() - back];
      const int64_t other = shape[shape.size() - back];
      if (extent == 1) extent = other;
      if (other == 1 || other == extent) continue;
      std::string shapes;
      for (const Layout& each : inputs) shapes.append(shapes.empty() ? "" : " and ").append(text_of(each.shape));
      fail(Error::Value,
           {"shapes ", shapes.c_str(), " do not broadcast: along axis ", -int64_t(back), " the sizes are ", extent,
            " and ", other, ". Make them equal, or one of them 1, with reshape or x[:, None]"});
    }
  }
  return result;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Around::Around(const Shape& shape, size_t axis) : extent(shape[axis]) {
  for (size_t other = 0; other < shape.size(); ++other) {
    if (other != axis) (other < axis ? outer : inner) *= shape[other];
  }
}

int64_t capped_product(int64_t a, int64_t b) { return int64_t(std::min(double(a) * double(b), 0x1p50)); }

Plan make_view(Layout output) {
  const size_t bytes = output.bytes();
  Plan kernel = make_kernel({std::move(output)}, 0, [bytes](const void* const* in, void* const* out) {
    if (bytes) std::memmove(out[0], in[0], bytes);
  });
  kernel->view = true;
  return kernel;
}

Plan make_zeros(std::vector<Layout> outputs) {
  return make_kernel(outputs, outputs[0].size, [outputs](const void* const*, void* const* out) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].size) std::memset(out[i], 0, outputs[i].bytes());
    }
  });
}

Plan plan_converted(Planner planner, Inputs inputs, Attributes attributes, DType stored, DType computed, DType result) {
  struct Conversion {
    Loop loop;  // null for a value that passes as it is
    size_t offset;
    int64_t size;
  };
  size_t bytes = 0;
  const auto convert = [&](Layout& layout, DType from, DType to) {
    if (layout.dtype != from || from == to) return Conversion{};
    const Conversion conversion{routines().cast(from, to), bytes, layout.size};
    bytes += aligned(size_t(layout.size) * item_size(computed));
    layout.dtype = to;
    return conversion;
  };
  std::vector<Conversion> before, after;
  std::vector<Layout> widened(inputs.begin(), inputs.end());
  for (Layout& input : widened) before.push_back(convert(input, stored, computed));
  Plan inner = planner(widened, attributes);
  std::vector<Layout> outputs = inner->outputs;
  for (Layout& output : outputs) after.push_back(convert(output, computed, result));
  if (inner->view && stored == result) return make_view(outputs[0]);

  const int64_t cost = inner->cost;
  return make_kernel(outputs, cost, [=, inner = std::move(inner)](const void* const* in, void* const* out) {
    constexpr size_t most = 4;  // more than any converted op has
    const Scratch scratch(bytes);
    const void* inner_in[most];
    void* inner_out[most];
    for (size_t i = 0; i < before.size(); ++i) {
      char* place = scratch.data() + before[i].offset;
      if (before[i].loop) before[i].loop(in[i], nullptr, nullptr, place, before[i].size);
      inner_in[i] = before[i].loop ? place : in[i];
    }
    for (size_t i = 0; i < after.size(); ++i) inner_out[i] = after[i].loop ? scratch.data() + after[i].offset : out[i];
    inner->run(inner_in, inner_out);
    for (size_t i = 0; i < after.size(); ++i) {
      if (after[i].loop) after[i].loop(inner_out[i], nullptr, nullptr, out[i], after[i].size);
    }
  });
}

}  // namespace mg
