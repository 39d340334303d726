// What every kernel shares: array types, argument checks and the rule for the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <optional>
#include <stdexcept>

namespace gaex {

namespace py = pybind11;
using Size = py::ssize_t;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
}

// An array that a kernel changes. A converted argument would be a copy, and the change would be lost.
inline py::arg in_place(const char* name) { return py::arg(name).noconvert(); }

// Releases the GIL unless the work is over in about ten microseconds. Getting it back from a busy
// Python thread takes 5 ms, which would dwarf a short call.
class ReleaseGil {
  public:
    explicit ReleaseGil(Size operations) {
        if (operations > 200'000) released_.emplace();
    }

  private:
    std::optional<py::gil_scoped_release> released_;
};

void bind_abstraction(py::module_& module);
void bind_counting(py::module_& module);
void bind_images(py::module_& module);
void bind_network(py::module_& module);
void bind_optimizers(py::module_& module);
void bind_statistics(py::module_& module);

}  // namespace gaex
