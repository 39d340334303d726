// Optimiser steps in one pass over memory.
#include <cmath>

#include "common.h"
#include "simd.h"

namespace gaex {
namespace {

// Calls update(parameter, gradient, mean, mean_square) on each element. The arrays are changed in place.
template <class Update>
void for_each_parameter(Array<float>& parameters, const Array<float>& gradient, Array<float>& mean,
                        Array<float>& mean_square, Update update) {
    const Size count = parameters.size();
    require(gradient.size() == count && mean.size() == count && mean_square.size() == count, "sizes must agree");
    float *values = parameters.mutable_data(), *means = mean.mutable_data(), *squares = mean_square.mutable_data();
    ReleaseGil release(count);
    vectorized([=, slopes = gradient.data()](auto) {
        const Update local = update;
        for (Size i = 0; i < count; ++i) {
            float value = values[i], first = means[i], second = squares[i];  // or each store would force a reload
            local(value, slopes[i], first, second);
            values[i] = value, means[i] = first, squares[i] = second;
        }
    });
}

void adam(Array<float> parameters, const Array<float>& gradient, Array<float> mean, Array<float> mean_square,
          double step, float rate, float beta1, float beta2, float epsilon) {
    const float step_size = static_cast<float>(rate / (1 - std::pow(beta1, step)));
    const float correction = static_cast<float>(1 / (1 - std::pow(beta2, step)));
    for_each_parameter(parameters, gradient, mean, mean_square, [=](float& value, float slope, float& first, float& second) {
        first += (1 - beta1) * (slope - first);
        second += (1 - beta2) * (slope * slope - second);
        value -= step_size * first / (std::sqrt(second * correction) + epsilon);
    });
}

// torch.optim.RMSprop with centered=True, which has no fused form.
void centered_rmsprop(Array<float> parameters, const Array<float>& gradient, Array<float> mean, Array<float> mean_square,
                      float rate, float decay, float epsilon) {
    for_each_parameter(parameters, gradient, mean, mean_square, [=](float& value, float slope, float& first, float& second) {
        first += (1 - decay) * (slope - first);
        second += (1 - decay) * (slope * slope - second);
        const float variance = second - first * first;
        value -= rate * slope / (std::sqrt(variance > 0 ? variance : 0) + epsilon);
    });
}

}  // namespace

void bind_optimizers(py::module_& module) {
    module.def("adam", &adam, in_place("parameters"), py::arg("gradient"), in_place("mean"), in_place("mean_square"),
               py::arg("step"), py::arg("rate"), py::arg("beta1"), py::arg("beta2"), py::arg("epsilon"));
    module.def("centered_rmsprop", &centered_rmsprop, in_place("parameters"), py::arg("gradient"), in_place("mean"),
               in_place("mean_square"), py::arg("rate"), py::arg("decay"), py::arg("epsilon"));
}

}  // namespace gaex
