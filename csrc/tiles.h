// The layout of a tiled frame: 42x42 pixels, as 49 squares of four tiles of 3x3.
#pragma once

#include "common.h"

namespace gaex {

constexpr Size kTilePixels = 9, kSquarePixels = 4 * kTilePixels;
constexpr Size kSquares = 49, kFramePixels = kSquares * kSquarePixels;

}  // namespace gaex
