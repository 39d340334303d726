// Frames at half size, cut into tiles.
#include "tiles.h"

#include <algorithm>

namespace gaex {
namespace {

constexpr Size kSide = 84;               // of a frame
constexpr Size kAcross = 14;             // tiles in a row
constexpr Size kSpan = kSide / kAcross;  // a tile's side, before it is halved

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
    Array<uint8_t> result({count, kFramePixels});
    const uint8_t* frame = frames.data();
    uint8_t* tile = result.mutable_data();
    ReleaseGil release(frames.size());
    for (Size i = 0; i < count; ++i, frame += kSide * kSide)
        // Each square of four tiles lies together, so that the next layer takes it without a copy.
        for (Size top = 0; top < kAcross; top += 2)
            for (Size left = 0; left < kAcross; left += 2)
                for (Size part = 0; part < 4; ++part, tile += kTilePixels)
                    halve_tile(frame + (top + part / 2) * kSpan * kSide + (left + part % 2) * kSpan, tile);
    return result;
}

}  // namespace

void bind_tiles(py::module_& module) { module.def("tile_frames", &tile_frames); }

}  // namespace gaex
