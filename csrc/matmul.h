// A single-threaded matrix product for small matrices. BLAS libraries bring thread pools that fight the
// host program's, and their rounding depends on the batch size, which would change a state's hash.
#pragma once

#include "common.h"

namespace gaex {

// Rows of the right-hand matrix and of the product are padded to a multiple of this.
constexpr Size kPadding = 16;

constexpr Size padded(Size width) { return (width + kPadding - 1) / kPadding * kPadding; }

struct Strided {
    const float* data;
    Size row_stride, column_stride;

    Strided transposed() const { return {data, column_stride, row_stride}; }
};

// product[rows, columns] = left[rows, inner] x right[inner, columns], where `columns` is padded.
void multiply(Strided left, const float* right, float* product, Size rows, Size inner, Size columns);

}  // namespace gaex
