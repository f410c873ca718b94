// A window that slides over the last two axes of a batch of images, as in convolution and pooling.
#pragma once

#include "kernels/planning.h"

namespace mg {

struct Sliding {
  struct Axis {
    int64_t extent, window, stride, dilation, before, after;  // the last two are padding
    int64_t places;                                           // where the window fits: the result's extent
    int64_t padded() const { return before + extent + after; }
  };
  int64_t batch, channels;
  Axis down, across;

  // `padding` is (top, bottom, left, right). Two numbers stand for both sides, and one number for both axes.
  Sliding(const Shape& images, const Attribute& window, const Attribute& stride, const Attribute& padding,
          const Attribute& dilation);

  Shape result(int64_t result_channels) const { return {batch, result_channels, down.places, across.places}; }
  void expect_gradient(const Layout& g, int64_t result_channels) const;
};

}  // namespace mg
