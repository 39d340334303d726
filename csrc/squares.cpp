// The lean network on a CPU. Most of a frame is background, so it works on only the squares in which something differs.
#include <algorithm>
#include <cstring>
#include <vector>

#include "simd.h"
#include "tiles.h"

namespace gaex {
namespace {

constexpr Size kChunk = 64;  // outputs that are summed in registers

// Stacks of tiled frames, each of which ends with its scene's number.
class Stacks {
  public:
    Stacks(const Array<uint8_t>& stacks, const Array<uint8_t>& backgrounds) : backgrounds_(backgrounds.data()) {
        require(stacks.ndim() == 3 && stacks.shape(1) > 0 && stacks.shape(2) == kStride,
                "stacks must have the shape [count, depth, 1765]");
        frames_ = stacks.data(), count = stacks.shape(0), depth = stacks.shape(1);
        for (Size row = 0; row < count; ++row)
            require(scene(row) < backgrounds.size() / kFramePixels, "a frame's scene has no background");
    }

    // After the newest frame comes its background.
    GAEX_INLINE const uint8_t* frame(Size row, Size age) const {
        return age < depth ? frames_ + (row * depth + age) * kStride : backgrounds_ + scene(row) * kFramePixels;
    }

    Size count, depth;

  private:
    static constexpr Size kStride = kFramePixels + 1;

    GAEX_INLINE Size scene(Size row) const { return frames_[(row + 1) * depth * kStride - 1]; }

    const uint8_t *frames_, *backgrounds_;
};

// Sets changed[square, row].
GAEX_INLINE void mark_changes(const Stacks& stacks, Size row, uint8_t* changed) {
    uint8_t differs[kFramePixels] = {};
    for (Size age = 0; age < stacks.depth; ++age) {
        const uint8_t *frame = stacks.frame(row, age), *next = stacks.frame(row, age + 1);
        for (Size i = 0; i < kFramePixels; ++i) differs[i] |= frame[i] ^ next[i];
    }
    for (Size square = 0; square < kSquares; ++square) {
        uint32_t words[kSquarePixels / 4], any = 0;
        std::memcpy(words, differs + square * kSquarePixels, sizeof words);
        for (const uint32_t word : words) any |= word;
        changed[square * stacks.count + row] = any != 0;
    }
}

// Writes [4 tiles, depth, 9].
GAEX_INLINE void write_changes(const Stacks& stacks, Size row, Size square, float scale, float* output) {
    for (Size age = 0; age < stacks.depth; ++age) {
        const uint8_t* frame = stacks.frame(row, age) + square * kSquarePixels;
        const uint8_t* next = stacks.frame(row, age + 1) + square * kSquarePixels;
        float changes[kSquarePixels];
        for (Size i = 0; i < kSquarePixels; ++i) changes[i] = static_cast<float>(frame[i] - next[i]) * scale;
        for (Size tile = 0; tile < 4; ++tile)
            std::memcpy(output + (tile * stacks.depth + age) * kTilePixels, changes + tile * kTilePixels,
                        kTilePixels * sizeof(float));
    }
}

// The changes [M * 4, depth * 9] in the tiles of the M squares that have any, and each one's row and square [M, 2].
// They are sorted by square, so that a square's weights stay in the cache.
py::tuple changed_squares(const Array<uint8_t>& frames, const Array<uint8_t>& backgrounds, float scale) {
    const Stacks stacks(frames, backgrounds);
    std::vector<uint8_t> changed(kSquares * stacks.count);
    vectorized([&](auto) {
        for (Size row = 0; row < stacks.count; ++row) mark_changes(stacks, row, changed.data());
    });
    const Size total = std::count(changed.begin(), changed.end(), 1);
    Array<float> changes({total * 4, stacks.depth * kTilePixels});
    Array<int32_t> places({total, Size{2}});
    vectorized([&, output = changes.mutable_data(), place = places.mutable_data()](auto) mutable {
        for (Size square = 0; square < kSquares; ++square)
            for (Size row = 0; row < stacks.count; ++row) {
                if (!changed[square * stacks.count + row]) continue;
                write_changes(stacks, row, square, scale, output);
                output += stacks.depth * kSquarePixels;
                *place++ = static_cast<int32_t>(row), *place++ = static_cast<int32_t>(square);
            }
    });
    return py::make_tuple(changes, places);
}

// A ReLU and then a linear layer, with weights [49 * channels, width], on inputs [M, channels] at those places.
class Layer {
  public:
    Layer(const Array<float>& inputs, const Array<int32_t>& places, const Array<float>& weights, Size rows)
        : inputs_(inputs.data()), weights_(weights.data()), places_(places.data()) {
        require(inputs.ndim() == 2 && weights.ndim() == 2 && weights.shape(0) == kSquares * inputs.shape(1) &&
                    weights.shape(1) % kChunk == 0 && places.size() == 2 * inputs.shape(0),
                "the inputs, places and weights do not fit each other, or the width is no multiple of 64");
        count = inputs.shape(0), channels_ = inputs.shape(1), width = weights.shape(1);
        active_.resize(channels_);
        for (Size i = 0; i < count; ++i)
            require(row(i) >= 0 && row(i) < rows && square(i) >= 0 && square(i) < kSquares, "a place lies outside");
    }

    template <int Width>
    GAEX_INLINE void forward(Lanes<Width>, Size i, float* outputs) {
        using Vector = typename VectorOf<float, Width>::Type;
        constexpr int kVectors = kChunk / Width;
        const Size active = find_active(i);
        for (Size first = 0; first < width; first += kChunk) {
            Vector sums[kVectors] = {}, loaded;
            for (Size k = 0; k < active; ++k) {
                const float input = inputs_[i * channels_ + active_[k]], *weights = weights_ + offset(i, k) + first;
#pragma GCC unroll 16
                for (int v = 0; v < kVectors; ++v) {
                    std::memcpy(&loaded, weights + v * Width, sizeof loaded);
                    sums[v] += input * loaded;
                }
            }
#pragma GCC unroll 16
            for (int v = 0; v < kVectors; ++v) {
                float* output = outputs + row(i) * width + first + v * Width;
                std::memcpy(&loaded, output, sizeof loaded);
                loaded += sums[v];
                std::memcpy(output, &loaded, sizeof loaded);
            }
        }
    }

    template <int Width>
    GAEX_INLINE void backward(Lanes<Width>, Size i, const float* by_outputs, float* by_inputs, float* by_weights) {
        using Vector = typename VectorOf<float, Width>::Type;
        const Size active = find_active(i), outputs = width;
        const float* slopes = by_outputs + row(i) * width;
        for (Size k = 0; k < active; ++k) {
            const float input = inputs_[i * channels_ + active_[k]], *weights = weights_ + offset(i, k);
            float* gradients = by_weights + offset(i, k);
            Vector sums[4] = {}, slope, weight, gradient;
            for (Size first = 0; first < outputs; first += 4 * Width)
#pragma GCC unroll 4
                for (int v = 0; v < 4; ++v) {
                    const Size at = first + v * Width;
                    std::memcpy(&slope, slopes + at, sizeof slope);
                    std::memcpy(&weight, weights + at, sizeof weight);
                    std::memcpy(&gradient, gradients + at, sizeof gradient);
                    sums[v] += slope * weight;
                    gradient += input * slope;
                    std::memcpy(gradients + at, &gradient, sizeof gradient);
                }
            const Vector sum = sums[0] + sums[1] + sums[2] + sums[3];
            float total = 0;
            for (int lane = 0; lane < Width; ++lane) total += sum[lane];
            by_inputs[i * channels_ + active_[k]] = total;
        }
    }

    Size count, width;

  private:
    GAEX_INLINE Size row(Size i) const { return places_[2 * i]; }
    GAEX_INLINE Size square(Size i) const { return places_[2 * i + 1]; }
    GAEX_INLINE Size offset(Size i, Size k) const { return (square(i) * channels_ + active_[k]) * width; }

    // Lists the channels that pass the ReLU, with no branch to mispredict. NaN passes, so that divergence shows.
    GAEX_INLINE Size find_active(Size i) {
        Size active = 0;
        for (int channel = 0; channel < channels_; ++channel) {
            active_[active] = channel;
            active += !(inputs_[i * channels_ + channel] <= 0);
        }
        return active;
    }

    const float *inputs_, *weights_;
    const int32_t* places_;
    Size channels_;
    std::vector<int> active_;
};

Array<float> zeros(Size rows, Size columns) {
    Array<float> result({rows, columns});
    std::fill_n(result.mutable_data(), result.size(), 0.0f);
    return result;
}

Array<float> square_layer(const Array<float>& inputs, const Array<int32_t>& places, const Array<float>& weights, Size rows) {
    Layer layer(inputs, places, weights, rows);
    Array<float> outputs = zeros(rows, layer.width);
    vectorized([&, sums = outputs.mutable_data()](auto lanes) {
        for (Size i = 0; i < layer.count; ++i) layer.forward(lanes, i, sums);
    });
    return outputs;
}

// The gradients by the inputs and by the weights.
py::tuple square_layer_backward(const Array<float>& inputs, const Array<int32_t>& places, const Array<float>& weights,
                               const Array<float>& by_outputs) {
    require(by_outputs.ndim() == 2 && by_outputs.shape(1) == weights.shape(1), "the gradient does not fit the weights");
    Layer layer(inputs, places, weights, by_outputs.shape(0));
    Array<float> by_inputs = zeros(layer.count, inputs.shape(1)), by_weights = zeros(weights.shape(0), layer.width);
    vectorized([&, of_inputs = by_inputs.mutable_data(), of_weights = by_weights.mutable_data()](auto lanes) {
        for (Size i = 0; i < layer.count; ++i) layer.backward(lanes, i, by_outputs.data(), of_inputs, of_weights);
    });
    return py::make_tuple(by_inputs, by_weights);
}

}  // namespace

void bind_squares(py::module_& module) {
    module.def("changed_squares", &changed_squares);
    module.def("square_layer", &square_layer);
    module.def("square_layer_backward", &square_layer_backward);
}

}  // namespace gaex
