// The small perceptrons behind the bonuses. A framework's dispatch costs more than their arithmetic.
#include <pybind11/stl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "matmul.h"
#include "rows.h"
#include "simd.h"

namespace gaex {
namespace {

// Leaky ReLU between layers and a linear output. Parameters are one flat array: for each layer, a row of
// weights per input and then a row of biases, each row padded with zeros.
class Perceptron {
  public:
    Perceptron(std::vector<Size> sizes, float slope) : sizes_(std::move(sizes)), slope_(slope) {
        require(sizes_.size() >= 2 && *std::min_element(sizes_.begin(), sizes_.end()) > 0, "layer sizes must be positive");
        require(slope >= 0 && slope <= 1, "the slope must be from 0 to 1");
        for (size_t layer = 0; layer < layers(); ++layer) {
            weights_at_.push_back(weights_at_.back() + (sizes_[layer] + 1) * stride(layer));
            outputs_at_.push_back(outputs_at_.back() + stride(layer));
        }
    }

    Size parameter_count() const { return weights_at_.back(); }

    Array<float> predict(const Array<float>& parameters, const Array<float>& inputs) const {
        const Size rows = checked_rows(parameters, inputs);
        Array<float> result({rows, sizes_.back()});
        float* outputs = result.mutable_data();
        {
            ReleaseGil release(rows * parameter_count());
            std::unique_ptr<float[]> tape(new float[std::min(rows, kChunk) * outputs_at_.back()]);
            for (Size row = 0; row < rows; row += kChunk)
                run(parameters.data(), inputs.data() + row * sizes_[0], std::min(kChunk, rows - row), tape.get(),
                    outputs + row * sizes_.back());
        }
        return result;
    }

    // `standardize`, `predict` and `squared_norms` in one call, which on one row takes half as long as the three.
    template <class Number>
    Array<float> squared_outputs(const Array<float>& parameters, const Array<Number>& rows, const Array<Number>& shift,
                                 const Array<float>& scale, float limit, float tiny) const {
        const Standardized<Number> standardized(rows, shift, scale, limit);
        require(parameters.size() == parameter_count() && shift.size() == sizes_[0], "the sizes do not fit these layers");
        const Size count = rows.shape(0), chunk = std::min(count, kChunk);
        Array<float> result(count);
        float* squares = result.mutable_data();
        {
            ReleaseGil release(count * parameter_count());
            std::unique_ptr<float[]> tape(new float[chunk * (outputs_at_.back() + sizes_[0] + sizes_.back())]);
            float *inputs = tape.get() + chunk * outputs_at_.back(), *outputs = inputs + chunk * sizes_[0];
            for (Size row = 0; row < count; row += kChunk) {
                const Size now = std::min(kChunk, count - row);
                standardized.write(row, now, inputs);
                run(parameters.data(), inputs, now, tape.get(), outputs);
                write_squared_norms(outputs, now, sizes_.back(), tiny, squares + row);
            }
        }
        return result;
    }

    // Returns the outputs, and the activations that the backward passes need.
    py::tuple forward(const Array<float>& parameters, const Array<float>& inputs) const {
        const Size rows = checked_rows(parameters, inputs);
        Array<float> outputs({rows, sizes_.back()}), tape(rows * outputs_at_.back());
        {
            ReleaseGil release(rows * parameter_count() / kTrainingPatience);
            run(parameters.data(), inputs.data(), rows, tape.mutable_data(), outputs.mutable_data());
        }
        return py::make_tuple(outputs, tape);
    }

    // The gradients of a loss by the parameters and by the inputs, from that by the outputs. One that is not
    // asked for is empty.
    py::tuple backward(const Array<float>& parameters, const Array<float>& inputs, const Array<float>& tape,
                       const Array<float>& output_gradient, bool by_parameters, bool by_inputs) const {
        const Size rows = checked_rows(parameters, inputs);
        require(tape.size() == rows * outputs_at_.back() && output_gradient.size() == rows * sizes_.back(),
                "the tape and the gradient must belong to these inputs");
        Array<float> of_parameters(by_parameters ? parameter_count() : 0), of_inputs({by_inputs ? rows : 0, sizes_[0]});
        float *weights = of_parameters.mutable_data(), *features = of_inputs.mutable_data();
        {
            ReleaseGil release(rows * parameter_count() / kTrainingPatience);
            // These are kept between calls: faulting their pages in again would take longer than the products.
            thread_local std::vector<float> error, spare, transposed;
            error.assign(rows * padded(sizes_.back()), 0);
            copy_rows(output_gradient.data(), sizes_.back(), error.data(), padded(sizes_.back()), rows, sizes_.back());
            for (size_t layer = layers(); layer-- > 0;) {
                const Strided below = layer_input(layer, inputs.data(), tape.data(), rows);
                if (by_parameters) weight_gradient(layer, below, error.data(), rows, weights + weights_at_[layer]);
                if (!by_inputs && layer == 0) break;
                transpose(layer, parameters.data(), transposed);
                propagate(layer, transposed.data(), below.data, error.data(), rows, spare);
                error.swap(spare);
            }
            if (by_inputs) copy_rows(error.data(), padded(sizes_[0]), features, sizes_[0], rows, sizes_[0]);
        }
        return py::make_tuple(of_parameters, of_inputs);
    }

  private:
    static constexpr Size kChunk = 32;  // rows, whose activations stay in cache
    // An update is a chain of calls, so each holds the GIL for longer: up to about half a millisecond.
    static constexpr Size kTrainingPatience = 50;

    size_t layers() const { return sizes_.size() - 1; }
    Size stride(size_t layer) const { return padded(sizes_[layer + 1]); }

    Size checked_rows(const Array<float>& parameters, const Array<float>& inputs) const {
        require(parameters.size() == parameter_count(), "the parameters do not fit these layer sizes");
        require(inputs.ndim() == 2 && inputs.shape(1) == sizes_[0], "inputs must have the shape [rows, first size]");
        return inputs.shape(0);
    }

    static void copy_rows(const float* from, Size from_stride, float* to, Size to_stride, Size rows, Size width) {
        for (Size row = 0; row < rows; ++row) std::copy_n(from + row * from_stride, width, to + row * to_stride);
    }

    Strided layer_input(size_t layer, const float* inputs, const float* tape, Size rows) const {
        if (layer == 0) return {inputs, sizes_[0], 1};
        return {tape + rows * outputs_at_[layer - 1], stride(layer - 1), 1};
    }

    void run(const float* parameters, const float* inputs, Size rows, float* tape, float* outputs) const {
        for (size_t layer = 0; layer < layers(); ++layer) {
            const Size width = stride(layer);
            const float* weights = parameters + weights_at_[layer];
            const float slope = layer + 1 < layers() ? slope_ : 1.0f;
            float* sums = tape + rows * outputs_at_[layer];
            multiply(layer_input(layer, inputs, tape, rows), weights, sums, rows, sizes_[layer], width);
            vectorized([=](auto) {
                const float* __restrict biases = weights + sizes_[layer] * width;
                for (Size row = 0; row < rows; ++row) {
                    float* __restrict units = sums + row * width;
                    for (Size i = 0; i < width; ++i) {
                        const float sum = units[i] + biases[i];
                        units[i] = std::max(sum, slope * sum);  // a branch here would take longer than the product
                    }
                }
            });
        }
        copy_rows(tape + rows * outputs_at_[layers() - 1], stride(layers() - 1), outputs, sizes_.back(), rows, sizes_.back());
    }

    void weight_gradient(size_t layer, Strided below, const float* error, Size rows, float* gradient) const {
        const float one = 1;
        multiply(below.transposed(), error, gradient, sizes_[layer], rows, stride(layer));
        multiply({&one, 0, 0}, error, gradient + sizes_[layer] * stride(layer), 1, rows, stride(layer));
    }

    void transpose(size_t layer, const float* parameters, std::vector<float>& transposed) const {
        const Size inputs = sizes_[layer], outputs = sizes_[layer + 1], width = padded(inputs);
        const float* weights = parameters + weights_at_[layer];
        transposed.assign(outputs * width, 0);
        for (Size first = 0; first < inputs; first += 8)  // in bands, whose rows stay in cache
            for (Size o = 0; o < outputs; ++o)
                for (Size i = first; i < std::min(first + 8, inputs); ++i) transposed[o * width + i] = weights[i * stride(layer) + o];
    }

    void propagate(size_t layer, const float* transposed, const float* below, const float* error, Size rows, std::vector<float>& result) const {
        const Size width = padded(sizes_[layer]);
        result.resize(rows * width);
        multiply({error, stride(layer), 1}, transposed, result.data(), rows, sizes_[layer + 1], width);
        if (layer > 0)
            vectorized([errors = result.data(), below, count = rows * width, slope = slope_](auto) {
                for (Size i = 0; i < count; ++i) errors[i] *= std::max(static_cast<float>(below[i] > 0), slope);
            });
    }

    std::vector<Size> sizes_, weights_at_{0}, outputs_at_{0};
    float slope_;
};

}  // namespace

void bind_network(py::module_& module) {
    module.attr("PADDING") = kPadding;
    py::class_<Perceptron>(module, "Perceptron")
        .def(py::init<std::vector<Size>, float>())
        .def_property_readonly("parameter_count", &Perceptron::parameter_count)
        .def("predict", &Perceptron::predict)
        .def("squared_outputs", &Perceptron::squared_outputs<float>)
        .def("squared_outputs", &Perceptron::squared_outputs<double>)
        .def("forward", &Perceptron::forward)
        .def("backward", &Perceptron::backward);
}

}  // namespace gaex
