// Checking, measuring and scaling rows of features.
#include <algorithm>
#include <cmath>
#include <vector>

#include "common.h"
#include "rows.h"
#include "simd.h"

namespace gaex {
namespace {

template <class Number>
Array<float> standardize(const Array<Number>& rows, const Array<Number>& shift, const Array<float>& scale, float limit) {
    const Standardized<Number> standardized(rows, shift, scale, limit);
    Array<float> result({rows.shape(0), shift.size()});
    standardized.write(0, rows.shape(0), result.mutable_data());
    return result;
}

// False for a NaN, an infinity, or a magnitude above the limit.
template <class Number>
bool all_within(const Array<Number>& values, Number limit) {
    int outside = 0;
    vectorized([&outside, data = values.data(), count = values.size(), limit](auto) {
        int found = 0;
        for (Size i = 0; i < count; ++i) found |= !(std::fabs(data[i]) <= limit);
        outside = found;
    });
    return !outside;
}

// The three below are each a few NumPy calls, which on one row would take half of a wrapper's time.

Array<float> squared_norms(const Array<float>& rows, float tiny) {
    require(rows.ndim() == 2, "rows must have two axes");
    Array<float> result(rows.shape(0));
    write_squared_norms(rows.data(), rows.shape(0), rows.shape(1), tiny, result.mutable_data());
    return result;
}

// factor / sqrt(1 + familiarity / error^power) - average. Without factors, each is 1.
Array<float> centred_rarity(const Array<float>& errors, const py::object& factors, float power, float familiarity,
                            float average) {
    const Size count = errors.size();
    Array<float> result(count);
    const float* input = errors.data();
    float* output = result.mutable_data();
    if (factors.is_none()) {
        std::fill_n(output, count, 1.0f);
    } else {
        using Converted = py::array_t<float, py::array::c_style | py::array::forcecast>;
        const auto given = Converted::check_(factors) ? py::reinterpret_borrow<Converted>(factors) : Converted(factors);
        require(given.size() == count, "there must be one factor for each error");
        std::copy_n(given.data(), count, output);
    }
    for (Size n = 0; n < count; ++n) output[n] = output[n] / std::sqrt(1 + familiarity * std::pow(input[n], -power)) - average;
    return result;
}

// The values times the factor, or None unless they are `count` finite numbers on one axis.
py::object scaled_if_sound(const Array<float>& values, Size count, float factor) {
    if (values.ndim() != 1 || values.size() != count) return py::none();
    Array<float> result(count);
    const float* input = values.data();
    float* output = result.mutable_data();
    for (Size n = 0; n < count; ++n) {
        if (!std::isfinite(input[n])) return py::none();
        output[n] = input[n] * factor;
    }
    return std::move(result);
}

// Folds rows, in place, into the mean and variance of each column over `seen` earlier rows. A value counts
// as at most `furthest` deviations from the mean, unless its column's deviation is below `still`.
template <class Number>
void update_moments(const Array<Number>& rows, double seen, Array<double> mean, Array<double> variance, double furthest,
                    double still) {
    require(rows.ndim() == 2 && rows.shape(0) > 0 && mean.size() == rows.shape(1) && variance.size() == rows.shape(1),
            "mean and variance must have one entry for each column");
    std::vector<double> totals(3 * rows.shape(1));
    vectorized([&, count = rows.shape(0), width = rows.shape(1), means = mean.mutable_data(), variances = variance.mutable_data()](auto) {
        const Number* input = rows.data();
        double *__restrict sums = totals.data(), *__restrict squares = sums + width, *__restrict reaches = squares + width;
        for (Size i = 0; i < width; ++i) {
            const double deviation = std::sqrt(variances[i]);
            reaches[i] = deviation < still ? HUGE_VAL : furthest * deviation;
        }
        // Sums are taken around a value near the data, or a large offset would swamp the variance.
        if (seen == 0) std::copy_n(input, width, means);
        for (Size row = 0; row < count; ++row)
            for (Size i = 0; i < width; ++i) {
                const double offset = std::min(std::max(input[row * width + i] - means[i], -reaches[i]), reaches[i]);
                sums[i] += offset;
                squares[i] += offset * offset;
            }
        const double total = seen + static_cast<double>(count);
        for (Size i = 0; i < width; ++i) {
            const double move = sums[i] / total;
            means[i] += move;
            variances[i] = std::max((variances[i] * seen + squares[i]) / total - move * move, 0.0);
        }
    });
}

template <class Number>
void bind_for(py::module_& module) {
    module.def("standardize", &standardize<Number>);
    module.def("all_within", &all_within<Number>);
    module.def("update_moments", &update_moments<Number>, py::arg("rows"), py::arg("seen"), in_place("mean"),
               in_place("variance"), py::arg("furthest"), py::arg("still"));
}

}  // namespace

void bind_statistics(py::module_& module) {
    bind_for<float>(module);
    bind_for<double>(module);
    module.def("squared_norms", &squared_norms);
    module.def("centred_rarity", &centred_rarity);
    module.def("scaled_if_sound", &scaled_if_sound);
}

}  // namespace gaex
