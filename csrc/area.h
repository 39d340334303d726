// Area-average resampling along one axis.
#pragma once

#include <algorithm>
#include <vector>

#include "common.h"
#include "simd.h"

namespace gaex {

// Output i is the sum over t < taps of weights[i * taps + t] * input[first[i] + t].
struct AreaFilter {
    Size taps = 1;
    std::vector<Size> first;
    std::vector<float> weights;

    AreaFilter(Size inputs, Size outputs) {
        require(inputs > 0 && outputs > 0, "an image side must be at least one pixel");
        // In units of 1/outputs pixels, output i spans [i * inputs, (i + 1) * inputs).
        for (Size i = 0; i < outputs; ++i)
            taps = std::max(taps, ((i + 1) * inputs - 1) / outputs - i * inputs / outputs + 1);
        for (Size i = 0; i < outputs; ++i) {
            first.push_back(std::min(i * inputs / outputs, inputs - taps));
            for (Size pixel = first[i]; pixel < first[i] + taps; ++pixel) {
                Size overlap = std::min((pixel + 1) * outputs, (i + 1) * inputs) - std::max(pixel * outputs, i * inputs);
                weights.push_back(static_cast<float>(static_cast<double>(std::max<Size>(overlap, 0)) / inputs));
            }
        }
    }

    Size outputs() const { return static_cast<Size>(first.size()); }

    template <class Pixel>
    GAEX_INLINE void apply(const Pixel* input, float* output) const {
        // A fixed count lets the compiler unroll the cases that Atari and Mario meet.
        if (taps == 2) return apply_taps(input, output, std::integral_constant<Size, 2>{});
        if (taps == 3) return apply_taps(input, output, std::integral_constant<Size, 3>{});
        if (taps == 4) return apply_taps(input, output, std::integral_constant<Size, 4>{});
        apply_taps(input, output, taps);
    }

    // The first `width` values of output row i, in a resize along the rows of an image.
    template <class Pixel>
    GAEX_INLINE void blend_rows(Size i, const Pixel* image, Size stride, Size width, float* __restrict output) const {
        std::fill_n(output, width, 0.0f);
        for (Size t = 0; t < taps; ++t) {
            const Pixel* __restrict row = image + (first[i] + t) * stride;
            const float weight = weights[i * taps + t];
            for (Size x = 0; x < width; ++x) output[x] += weight * row[x];
        }
    }

  private:
    template <class Pixel, class Count>
    GAEX_INLINE void apply_taps(const Pixel* input, float* __restrict output, Count count) const {
        for (Size i = 0; i < outputs(); ++i) {
            float sum = 0;
            for (Size t = 0; t < count; ++t) sum += weights[i * count + t] * input[first[i] + t];
            output[i] = sum;
        }
    }
};

}  // namespace gaex
