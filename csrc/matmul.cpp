#include "matmul.h"

#include <cstring>

#include "simd.h"

namespace gaex {
namespace {

// A block of Rows x (Vectors * Width) outputs, held in registers.
template <int Width, int Rows, int Vectors>
GAEX_INLINE void multiply_tile(Strided left, const float* right, float* product, Size inner, Size columns) {
    using Vector = typename VectorOf<float, Width>::Type;
    Vector sums[Rows][Vectors] = {};
    for (Size k = 0; k < inner; ++k) {
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) {
            Vector factors;
            std::memcpy(&factors, right + k * columns + v * Width, sizeof factors);
#pragma GCC unroll 8
            for (int r = 0; r < Rows; ++r) sums[r][v] += left.data[r * left.row_stride + k * left.column_stride] * factors;
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r)
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) {
            const Vector sum = sums[r][v];
            std::memcpy(product + r * columns + v * Width, &sum, sizeof sum);
        }
}

// Covers the columns from `column` on, with the widest tiles that fit.
template <int Width, int Rows, int Vectors>
GAEX_INLINE void multiply_rows(Strided left, const float* right, float* product, Size inner, Size columns, Size column = 0) {
    for (; column + Vectors * Width <= columns; column += Vectors * Width)
        multiply_tile<Width, Rows, Vectors>(left, right + column, product + column, inner, columns);
    if constexpr (Vectors > 1) multiply_rows<Width, Rows, Vectors - 1>(left, right, product, inner, columns, column);
}

template <int Width>
GAEX_INLINE void multiply_all(Strided left, const float* right, float* product, Size rows, Size inner, Size columns) {
    // NumPy's arrays straddle cache lines, so loading a vector is dear. A tall tile uses each one many times.
    constexpr int kRows = Width == 16 ? 8 : 4;  // AVX-512 has 32 registers, the others 16
    Size row = 0;
    for (; row + kRows <= rows; row += kRows, left.data += kRows * left.row_stride)
        multiply_rows<Width, kRows, 2>(left, right, product + row * columns, inner, columns);
    for (; row < rows; ++row, left.data += left.row_stride)
        multiply_rows<Width, 1, 8>(left, right, product + row * columns, inner, columns);
}

}  // namespace

void multiply(Strided left, const float* right, float* product, Size rows, Size inner, Size columns) {
    vectorized([=](auto lanes) { multiply_all<decltype(lanes)::value>(left, right, product, rows, inner, columns); });
}

}  // namespace gaex
