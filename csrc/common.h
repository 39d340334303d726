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
void bind_episodic(py::module_& module);
void bind_images(py::module_& module);
void bind_neighbours(py::module_& module);
void bind_network(py::module_& module);
void bind_optimizers(py::module_& module);
void bind_scenes(py::module_& module);
void bind_squares(py::module_& module);
void bind_statistics(py::module_& module);
void bind_tiles(py::module_& module);

}  // namespace gaex

namespace pybind11::detail {

// Takes an array that already fits as it is. pybind11's own caster first allocates an empty array and then
// runs NumPy's conversion, which together cost more than a kernel does on one row.
template <class T>
struct pyobject_caster<array_t<T, array::c_style>> {
    using Array = gaex::Array<T>;
    static constexpr auto name = const_name("numpy.ndarray");

    bool load(handle source, bool convert) {
        if (Array::check_(source))
            value_ = reinterpret_borrow<Array>(source);
        else if (convert)
            value_ = Array::ensure(source);
        return value_.ptr() != nullptr;
    }

    static handle cast(const handle& source, return_value_policy, handle) { return source.inc_ref(); }

    template <class>
    using cast_op_type = Array&;
    operator Array&() { return value_; }

  private:
    Array value_ = reinterpret_steal<Array>(handle());
};

}  // namespace pybind11::detail
