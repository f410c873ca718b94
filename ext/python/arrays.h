// The NumPy bridge: data comes in by copy, and goes out as read-only views.
#pragma once

#include <optional>

#include "python/bridge.h"

namespace mg::python {

py::handle numpy_dtype(DType dtype);
py::tuple tuple_of(const Shape& shape);
py::tuple tuple_of(const Layout& layout);
Layout layout_from(py::handle shape_and_dtype);

py::object view_of(const Ref<Array>& array);

// The dtype that a Python bool, int or float would have by itself; nothing for any other object.
std::optional<DType> number_dtype(PyObject* object);
Ref<Array> number_as(PyObject* number, DType dtype);

// Anything but a tensor. It carries a node only if the data held tensors.
Value convert(py::handle data, py::handle dtype = Py_None);

}  // namespace mg::python
