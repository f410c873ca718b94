// The maximum or the mean of each window of an image.
#include "kernels/planners.h"
#include "kernels/sliding.h"
#include "kernels/threads.h"

namespace mg {

namespace {

int64_t plane_work(const Sliding& s) {
  return capped_product(2 * s.down.places * s.across.places, s.down.window * s.across.window);
}

// Calls body(offset of the window's plane, its top row, its left column, offset of its result) for each window.
template <class Body>
void each_window(const Sliding& s, const Body& body) {
  parallel_for(s.batch * s.channels, plane_work(s), [&](int64_t begin, int64_t end) {
    const Sliding::Axis down = s.down, across = s.across;
    int64_t at = begin * down.places * across.places;
    for (int64_t plane = begin; plane < end; ++plane) {
      for (int64_t i = 0; i < down.places; ++i) {
        for (int64_t j = 0; j < across.places; ++j) {
          body(plane * down.extent * across.extent, i * down.stride - down.before, j * across.stride - across.before,
               at++);
        }
      }
    }
  });
}

// The first NaN wins, and else the first maximum. Padding never does.
template <class T>
void max_pool(const Sliding& s, const void* const* in, void* const* out) {
  const T* x = static_cast<const T*>(in[0]);
  T* y = static_cast<T*>(out[0]);
  int64_t* indices = static_cast<int64_t*>(out[1]);
  each_window(s, [=, down = s.down, across = s.across](int64_t plane, int64_t top, int64_t left, int64_t at) {
    const int64_t bottom = std::min(top + down.window, down.extent),
                  right = std::min(left + across.window, across.extent);
    top = std::max<int64_t>(top, 0), left = std::max<int64_t>(left, 0);
    int64_t found = plane + top * across.extent + left;
    T best = x[found];
    for (int64_t row = plane + top * across.extent; top < bottom; ++top, row += across.extent) {
      for (int64_t index = row + left; index < row + right; ++index) {
        const T value = x[index];
        if (value != value && best == best) [[unlikely]] {
          best = value, found = index;
        }
        found += (index - found) & -int64_t(value > best);  // arithmetic, since a branch here is a coin toss
        best = value > best ? value : best;
      }
    }
    y[at] = x[found], indices[at] = found;
  });
}

template <class T>
void average_pool(const Sliding& s, const void* const* in, void* const* out) {
  const T count = T(s.down.window * s.across.window);
  each_window(s, [&](int64_t plane, int64_t top, int64_t left, int64_t at) {
    const T* x = static_cast<const T*>(in[0]) + plane + top * s.across.extent + left;
    T sum = 0;
    for (int64_t i = 0; i < s.down.window; ++i) {
      for (int64_t j = 0; j < s.across.window; ++j) sum += x[i * s.across.extent + j];
    }
    static_cast<T*>(out[0])[at] = sum / count;
  });
}

template <class T>
void spread_average(const Sliding& s, const void* const* in, void* const* out) {
  const T count = T(s.down.window * s.across.window);
  std::fill_n(static_cast<T*>(out[0]), s.batch * s.channels * s.down.extent * s.across.extent, T(0));
  each_window(s, [&](int64_t plane, int64_t top, int64_t left, int64_t at) {
    T* x = static_cast<T*>(out[0]) + plane + top * s.across.extent + left;
    const T share = static_cast<const T*>(in[0])[at] / count;
    for (int64_t i = 0; i < s.down.window; ++i) {
      for (int64_t j = 0; j < s.across.window; ++j) x[i * s.across.extent + j] += share;
    }
  });
}

Plan make(const Sliding& sliding, std::vector<Layout> outputs,
          void (*pool)(const Sliding&, const void* const*, void* const*)) {
  return make_kernel(std::move(outputs), capped_product(sliding.batch * sliding.channels, plane_work(sliding)),
                     [sliding, pool](const void* const* in, void* const* out) { pool(sliding, in, out); });
}

Plan plan_max_pool2d(Inputs inputs, Attributes attributes) {
  expect(inputs, 1, attributes, 3);
  const Layout& x = inputs[0];
  if (x.dtype < DType::Int64)
    return plan_converted(plan_max_pool2d, inputs, attributes, x.dtype, DType::Float64, x.dtype);
  const Sliding sliding(x.shape, attributes[0], attributes[1], attributes[2], {1});
  for (const Sliding::Axis& axis : {sliding.down, sliding.across}) {
    if (axis.extent > 0 && axis.before < axis.window && (axis.places - 1) * axis.stride < axis.before + axis.extent)
      continue;
    fail(Error::Value, {"with padding ", attributes[2], ", a window of ", attributes[0],
                        " would hold no pixel of shape ", x.shape, "; keep the padding smaller than the window"});
  }
  const Shape shape = sliding.result(sliding.channels);
  return make(sliding, {Layout(x.dtype, shape), Layout(DType::Int64, shape)},
              x.dtype == DType::Float32   ? max_pool<float>
              : x.dtype == DType::Float64 ? max_pool<double>
                                          : max_pool<int64_t>);
}

Plan plan_avg_pool2d(Inputs inputs, Attributes attributes) {
  expect(inputs, 1, attributes, 2);
  expect_floats(inputs);
  const DType dtype = inputs[0].dtype;
  const Sliding sliding(inputs[0].shape, attributes[0], attributes[1], {0}, {1});
  return make(sliding, {Layout(dtype, sliding.result(sliding.channels))},
              dtype == DType::Float32 ? average_pool<float> : average_pool<double>);
}

Plan plan_avg_pool2d_grad(Inputs inputs, Attributes attributes) {
  expect(inputs, 1, attributes, 3);
  expect_floats(inputs);
  const Layout x(inputs[0].dtype, attributes[2]);
  const Sliding sliding(x.shape, attributes[0], attributes[1], {0}, {1});
  sliding.expect_gradient(inputs[0], sliding.channels);
  return make(sliding, {x}, x.dtype == DType::Float32 ? spread_average<float> : spread_average<double>);
}

constexpr NamedPlanner kPlanners[] = {
    {"max_pool2d", half_as_float<plan_max_pool2d>},
    {"avg_pool2d", half_as_float<plan_avg_pool2d>},
    {"avg_pool2d_grad", half_as_float<plan_avg_pool2d_grad>},
};

}  // namespace

Planners pooling_planners() { return kPlanners; }

}  // namespace mg
