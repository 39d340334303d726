// Sums over rows of features, which both the statistics and the perceptron use.
#pragma once

#include <algorithm>

#include "common.h"
#include "simd.h"

namespace gaex {

// (row - shift) * scale, clipped to [-limit, limit]. Columns beyond the last shift are left out.
template <class Number>
class Standardized {
  public:
    Standardized(const Array<Number>& rows, const Array<Number>& shift, const Array<float>& scale, float limit)
        : rows_(rows.data()), shifts_(shift.data()), scales_(scale.data()), limit_(limit), width_(shift.size()) {
        require(rows.ndim() == 2 && width_ <= rows.shape(1) && scale.size() == width_,
                "there must be a column and a scale for each shift");
        stride_ = rows.shape(1);
    }

    void write(Size first, Size count, float* output) const {
        vectorized([=, input = rows_ + first * stride_, shifts = shifts_, scales = scales_, stride = stride_,
                    width = width_, limit = limit_](auto) {
            const float most = limit;
            for (Size row = 0; row < count; ++row)
                GAEX_INDEPENDENT for (Size i = 0; i < width; ++i) {
                    const float offset = static_cast<float>(input[row * stride + i] - shifts[i]);
                    output[row * width + i] = std::min(std::max(offset * scales[i], -most), most);
                }
        });
    }

  private:
    const Number *rows_, *shifts_;
    const float* scales_;
    float limit_;
    Size width_, stride_;
};

// Each row's squared length, plus `tiny`.
inline void write_squared_norms(const float* row, Size count, Size width, float tiny, float* output) {
    for (Size n = 0; n < count; ++n, row += width) {
        float sums[4] = {};  // apart, so that each addition need not wait for the last
        Size i = 0;
        for (; i + 4 <= width; i += 4)
            for (Size lane = 0; lane < 4; ++lane) sums[lane] += row[i + lane] * row[i + lane];
        for (; i < width; ++i) sums[0] += row[i] * row[i];
        output[n] = (sums[0] + sums[1]) + (sums[2] + sums[3]) + tiny;
    }
}

}  // namespace gaex
