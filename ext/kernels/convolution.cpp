// Convolution as a matrix product: the windows of an image are unfolded into columns, and the weights multiply them.
#include "kernels/gemm.h"
#include "kernels/planners.h"
#include "kernels/scratch.h"
#include "kernels/sliding.h"
#include "kernels/threads.h"

namespace mg {

namespace {

constexpr int64_t kUnfolded = 1 << 15;  // elements unfolded at a time, to stay in the second-level cache
constexpr int64_t kPartials = 8;        // the batch is cut into this many sums of the weights' gradient, on any machine

// A "piece" is one group of channels of one image. A "band" is some rows of its result.
class Convolution : public Sliding {
 public:
  Convolution(const Layout& x, const Layout& w, Attributes attributes)
      : Sliding(x.shape, window_of(w.shape), attributes[0], attributes[1], attributes[2]),
        dtype_(x.dtype),
        item_(item_size(x.dtype)),
        groups_(number_of(attributes[3], "groups")) {
    if (groups_ < 1 || w.shape[0] % groups_ != 0 || channels % groups_ != 0) {
      fail(Error::Value, {"groups must divide the channels of both the input ", x.shape, " and the weights ", w.shape,
                          ", and ", groups_, " does not"});
    }
    sources_ = channels / groups_, filters_ = w.shape[0] / groups_;
    if (sources_ != w.shape[1]) {
      fail(Error::Value,
           {"an input of shape ", x.shape, " has ", sources_, groups_ > 1 ? " channels per group" : " channels",
            ", but weights of shape ", w.shape, " expect ", w.shape[1],
            "; make in_channels match, and lay images out as (batch, channels, height, width)"});
    }
    y = Layout(dtype_, result(w.shape[0]));
    empty = x.size == 0 || w.size == 0;
    if (empty) return;
    padded_bytes_ = Layout(dtype_, {sources_, down.padded(), across.padded()}).bytes();
    taps_ = sources_ * down.window * across.window, places_ = down.places * across.places;
    const int64_t row = Layout(dtype_, {taps_, across.places}).size;
    band_ = std::min(down.places, std::max(kUnfolded / row, ceil_div(64, across.places)));
    band_ = ceil_div(down.places, ceil_div(down.places, band_));
    cost = capped_product(y.size, taps_) / 4;
  }

  Layout y;
  bool empty;
  int64_t cost = 0;

  void forward(const char* x, const char* w, char* out) const {
    parallel_for(batch * groups_, cost / (batch * groups_), [&](int64_t begin, int64_t end) {
      const Workspace space(*this);
      for (int64_t piece = begin; piece < end; ++piece) {
        unfold_bands(x, piece, space, [&](int64_t first, int64_t count) {
          const Gemm product{dtype_, filters_, taps_, count, {taps_, 1}, {count, 1}, places_};
          product.run(weights_of(w, piece), space.columns.data(), nullptr, out + result_offset(piece, first));
        });
      }
    });
  }

  void input_gradient(const char* g, const char* w, char* out) const {
    const FloatRoutines& floats = routines().floats(dtype_);
    parallel_for(batch * groups_, cost / (batch * groups_), [&](int64_t begin, int64_t end) {
      const Workspace space(*this);
      for (int64_t piece = begin; piece < end; ++piece) {
        if (piece > begin) std::memset(space.padded.data(), 0, padded_bytes_);
        for (int64_t top = 0; top < down.places; top += band_) {
          const int64_t rows = std::min(band_, down.places - top), count = rows * across.places;
          const Gemm product{dtype_, taps_, filters_, count, {1, taps_}, {places_, 1}, count};
          product.run(weights_of(w, piece), g + result_offset(piece, top * across.places), nullptr,
                      space.columns.data());
          each_tap(top, rows, space, [&](char* image, char* column) {
            floats.add_into(column, image, down.stride * across.padded(), across.stride, rows, across.places);
          });
        }
        each_channel(piece, space, [&](char* inside, int64_t offset) {
          gather_(inside, across.padded(), 1, out + offset, across.extent, down.extent, across.extent);
        });
      }
    });
  }

  // Summed as its transpose, which spares the product from packing the columns, the larger of its operands.
  void weight_gradient(const char* g, const char* x, char* out) const {
    const int64_t parts = std::min(batch, kPartials), size = taps_ * filters_, bytes = size * item_;
    const Scratch partials(size_t(groups_ * parts * bytes));
    parallel_for(groups_ * parts, cost / (groups_ * parts), [&](int64_t begin, int64_t end) {
      const Workspace space(*this);
      for (int64_t task = begin; task < end; ++task) {
        char *sum = partials.data() + task * bytes, *so_far = nullptr;
        for (int64_t image = batch * (task % parts) / parts; image < batch * (task % parts + 1) / parts; ++image) {
          const int64_t piece = image * groups_ + task / parts;
          unfold_bands(x, piece, space, [&](int64_t first, int64_t count) {
            const Gemm product{dtype_, taps_, count, filters_, {count, 1}, {1, places_}, filters_, filters_};
            product.run(space.columns.data(), g + result_offset(piece, first), std::exchange(so_far, sum), sum);
          });
        }
      }
    });
    const Scratch total{size_t(bytes)};
    for (int64_t group = 0; group < groups_; ++group) {
      routines().floats(dtype_).sum_columns(partials.data() + group * parts * bytes, parts, size, size, total.data());
      gather_(total.data(), 1, filters_, out + group * bytes, taps_, filters_, taps_);
    }
  }

 private:
  struct Workspace {
    Scratch padded, columns;
    explicit Workspace(const Convolution& c)
        : padded(c.padded_bytes_), columns(size_t(c.taps_ * c.band_ * c.across.places * c.item_)) {
      std::memset(padded.data(), 0, c.padded_bytes_);
    }
  };

  static Attribute window_of(const Shape& weights) {
    if (weights.size() == 4) return {weights[2], weights[3]};
    fail(Error::Value, {"needs weights of shape (out_channels, in_channels, height, width), but got ", weights});
  }

  const char* weights_of(const char* w, int64_t piece) const { return w + piece % groups_ * filters_ * taps_ * item_; }
  int64_t result_offset(int64_t piece, int64_t place) const { return (piece * filters_ * places_ + place) * item_; }

  // Calls body(the channel inside its padding, its byte offset in the batch).
  template <class Body>
  void each_channel(int64_t piece, const Workspace& space, const Body& body) const {
    for (int64_t channel = 0; channel < sources_; ++channel) {
      body(space.padded.data() + ((channel * down.padded() + down.before) * across.padded() + across.before) * item_,
           (piece * sources_ + channel) * down.extent * across.extent * item_);
    }
  }

  // Calls body(the first pixel that a weight meets in the band, that weight's row of the columns).
  template <class Body>
  void each_tap(int64_t top, int64_t rows, const Workspace& space, const Body& body) const {
    char* column = space.columns.data();
    for (int64_t channel = 0; channel < sources_; ++channel) {
      for (int64_t i = 0; i < down.window; ++i) {
        const int64_t row = channel * down.padded() + top * down.stride + i * down.dilation;
        for (int64_t j = 0; j < across.window; ++j, column += rows * across.places * item_) {
          body(space.padded.data() + (row * across.padded() + j * across.dilation) * item_, column);
        }
      }
    }
  }

  // Calls body(the band's first place, its number of places) with each band unfolded in turn.
  template <class Body>
  void unfold_bands(const char* x, int64_t piece, const Workspace& space, const Body& body) const {
    each_channel(piece, space, [&](char* inside, int64_t offset) {
      gather_(x + offset, across.extent, 1, inside, across.padded(), down.extent, across.extent);
    });
    for (int64_t top = 0; top < down.places; top += band_) {
      const int64_t rows = std::min(band_, down.places - top);
      each_tap(top, rows, space, [&](char* image, char* column) {
        gather_(image, down.stride * across.padded(), across.stride, column, across.places, rows, across.places);
      });
      body(top * across.places, rows * across.places);
    }
  }

  DType dtype_;
  int64_t item_, groups_, sources_, filters_, taps_ = 0, places_ = 0, band_ = 0;
  size_t padded_bytes_ = 0;
  Gather gather_ = routines().gather(size_t(item_));
};

Plan make(const Convolution& convolution, const Layout& output,
          void (Convolution::*pass)(const char*, const char*, char*) const) {
  if (convolution.empty) return make_zeros({output});
  return make_kernel({output}, convolution.cost, [convolution, pass](const void* const* in, void* const* out) {
    (convolution.*pass)(bytes_of(in[0]), bytes_of(in[1]), bytes_of(out[0]));
  });
}

Plan plan_conv2d(Inputs inputs, Attributes attributes) {
  expect(inputs, 2, attributes, 4);
  expect_floats(inputs);
  const Convolution convolution(inputs[0], inputs[1], attributes);
  return make(convolution, convolution.y, &Convolution::forward);
}

template <bool of_input>
Plan plan_gradient(Inputs inputs, Attributes attributes) {
  expect(inputs, 2, attributes, 5);
  expect_floats(inputs);
  const Layout output(inputs[0].dtype, attributes[4]);
  const Convolution convolution(of_input ? output : inputs[1], of_input ? inputs[1] : output, attributes);
  convolution.expect_gradient(inputs[0], convolution.y.shape[1]);
  return make(convolution, output, of_input ? &Convolution::input_gradient : &Convolution::weight_gradient);
}

constexpr NamedPlanner kPlanners[] = {
    {"conv2d", half_as_float<plan_conv2d>},
    {"conv2d_input_grad", half_as_float<plan_gradient<true>>},
    {"conv2d_weight_grad", half_as_float<plan_gradient<false>>},
};

}  // namespace

Planners convolution_planners() { return kPlanners; }

}  // namespace mg
