// The lean network's input: frames at half size, cut into tiles, and their changes within a stack.
#include <algorithm>
#include <cstring>
#include <vector>

#include "common.h"
#include "simd.h"

namespace gaex {
namespace {

constexpr Size kSide = 84;                         // of a frame
constexpr Size kAcross = 14, kTiles = 14 * 14;     // tiles in a frame
constexpr Size kSpan = kSide / kAcross;            // a tile's side, before it is halved
constexpr Size kPixels = kSpan * kSpan / 4;        // in a tile
constexpr Size kValues = kTiles * kPixels;

// Keeps, of each 2x2 pixels, the one furthest from the tile's mean. A maximum would erase a small dark sprite,
// and an average would leave a quarter of any.
void halve_tile(const uint8_t* corner, uint8_t* tile) {
    int sum = 0;
    for (Size y = 0; y < kSpan; ++y)
        for (Size x = 0; x < kSpan; ++x) sum += corner[y * kSide + x];
    for (Size y = 0; y < kSpan; y += 2)
        for (Size x = 0; x < kSpan; x += 2) {
            const uint8_t *upper = corner + y * kSide + x, *lower = upper + kSide;
            const uint8_t darkest = std::min(std::min(upper[0], upper[1]), std::min(lower[0], lower[1]));
            const uint8_t lightest = std::max(std::max(upper[0], upper[1]), std::max(lower[0], lower[1]));
            *tile++ = (darkest + lightest) * kSpan * kSpan >= 2 * sum ? lightest : darkest;
        }
}

Array<uint8_t> tile_frames(const Array<uint8_t>& frames) {
    require(frames.ndim() == 3 && frames.shape(1) == kSide && frames.shape(2) == kSide,
            "frames must have the shape [count, 84, 84]");
    const Size count = frames.shape(0);
    Array<uint8_t> result({count, kTiles, kPixels});
    const uint8_t* frame = frames.data();
    uint8_t* tile = result.mutable_data();
    ReleaseGil release(frames.size());
    for (Size i = 0; i < count; ++i, frame += kSide * kSide)
        // Each square of four tiles lies together, so that the next layer takes it without a copy.
        for (Size top = 0; top < kAcross; top += 2)
            for (Size left = 0; left < kAcross; left += 2)
                for (Size part = 0; part < 4; ++part, tile += kPixels)
                    halve_tile(frame + (top + part / 2) * kSpan * kSide + (left + part % 2) * kSpan, tile);
    return result;
}

inline void store(float value, float& place) { place = value; }

// A difference of two pixels has eight significant bits, so its bfloat16 is its float's upper half exactly.
inline void store(float value, int16_t& place) {
    int32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    place = static_cast<int16_t>(bits >> 16);
}

template <class Number>
Array<Number> tile_changes(const Array<uint8_t>& stacks, const Array<uint8_t>& background, float scale) {
    require(stacks.ndim() == 4 && stacks.shape(2) == kTiles && stacks.shape(3) == kPixels && background.size() == kValues,
            "stacks must have the shape [count, depth, 196, 9], and the background [196, 9]");
    const Size count = stacks.shape(0), depth = stacks.shape(1);
    Array<Number> result({count, kTiles, depth * kPixels});
    Number* output = result.mutable_data();
    ReleaseGil release(stacks.size());
    std::vector<Number> changes(depth * kValues);
    vectorized([=, frames = stacks.data(), still = background.data(), all = changes.data()](auto) {
        Number* __restrict next = output;
        for (Size i = 0; i < count; ++i) {
            for (Size d = 0; d < depth; ++d) {
                const uint8_t* __restrict frame = frames + (i * depth + d) * kValues;
                const uint8_t* __restrict other = d + 1 < depth ? frame + kValues : still;
                Number* __restrict change = all + d * kValues;
                for (Size v = 0; v < kValues; ++v) store(static_cast<float>(frame[v] - other[v]) * scale, change[v]);
            }
            for (Size tile = 0; tile < kTiles; ++tile)
                for (Size d = 0; d < depth; ++d, next += kPixels)
                    std::memcpy(next, all + d * kValues + tile * kPixels, kPixels * sizeof(Number));
        }
    });
    return result;
}

}  // namespace

void bind_tiles(py::module_& module) {
    module.def("tile_frames", &tile_frames);
    module.def("tile_changes", &tile_changes<float>);
    module.def("tile_changes_bfloat16", &tile_changes<int16_t>);
}

}  // namespace gaex
