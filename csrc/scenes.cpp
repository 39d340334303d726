// Sorting tiled frames into scenes, and counting each scene's pixels. features/scenes.py and bonuses/scene_count.py
// have the methods.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "simd.h"
#include "tiles.h"

namespace gaex {
namespace {

constexpr uint8_t kSameGrey = 16;  // pixels this close count as alike
constexpr int kLevels = 8;         // of grey, so that one byte says which of them a pixel has shown

void require_frames(const Array<uint8_t>& frames) {
    require(frames.ndim() == 2 && frames.shape(1) == kFramePixels, "frames must have the shape [count, 1764]");
}

// Written with vectors, since GCC and Clang each leave some plain forms of this loop scalar, and up to 100 times slower.
template <int Width>
GAEX_INLINE int unlike_pixels(Lanes<Width>, const uint8_t* frame, const uint8_t* background) {
    constexpr Size kBytes = Width < 8 ? 16 : 32;  // wider ones would leave 36 pixels over
    using Bytes = typename VectorOf<uint8_t, kBytes>::Type;
    static_assert(kFramePixels / kBytes <= UINT8_MAX);
    Bytes counts = {}, one, other;
    Size i = 0;
    for (; i + kBytes <= kFramePixels; i += kBytes) {
        std::memcpy(&one, frame + i, kBytes);
        std::memcpy(&other, background + i, kBytes);
        const Bytes lighter = one > other ? one : other, darker = one < other ? one : other;
        counts -= lighter - darker > kSameGrey;  // true is -1
    }
    int count = 0;
    for (Size lane = 0; lane < kBytes; ++lane) count += counts[lane];
    for (; i < kFramePixels; ++i) count += std::abs(frame[i] - background[i]) > kSameGrey;
    return count;
}

// Boyer and Moore's majority vote, for each pixel.
GAEX_INLINE void vote(const uint8_t* __restrict frame, uint8_t* __restrict background, int16_t* __restrict leads) {
    for (Size i = 0; i < kFramePixels; ++i) {
        const uint8_t candidate = frame[i], held = background[i], leader = leads[i] == 0 ? candidate : held;
        background[i] = leader;
        leads[i] += leader == candidate ? 1 : -1;
    }
}

// `voters` counts the frames that each scene's background has been taken from. The scenes in use come first.
Array<uint8_t> find_scenes(const Array<uint8_t>& frames, Array<uint8_t> backgrounds, Array<int16_t> leads,
                           Array<int16_t> voters, int reach, int most_voters, bool learns) {
    require_frames(frames);
    const Size capacity = voters.size();
    require(capacity >= 1 && capacity <= 256 && backgrounds.size() == capacity * kFramePixels &&
                leads.size() == backgrounds.size(),
            "there must be 1 to 256 scenes, each with a background");
    Array<uint8_t> result(frames.shape(0));
    ReleaseGil release(frames.size());
    vectorized([&, scenes = result.mutable_data(), stills = backgrounds.mutable_data(), margins = leads.mutable_data(),
                counts = voters.mutable_data()](auto lanes) {
        for (Size n = 0; n < frames.shape(0); ++n) {
            const uint8_t* frame = frames.data() + n * kFramePixels;
            Size nearest = 0, used = 0;
            int least = kFramePixels + 1;
            for (; used < capacity && counts[used]; ++used)
                if (const int unlike = unlike_pixels(lanes, frame, stills + used * kFramePixels); unlike < least)
                    least = unlike, nearest = used;
            if (learns && least > reach && used < capacity) nearest = used;
            if (learns && counts[nearest] < most_voters) {
                vote(frame, stills + nearest * kFramePixels, margins + nearest * kFramePixels);
                ++counts[nearest];
            }
            scenes[n] = static_cast<uint8_t>(nearest);
        }
    });
    return result;
}

// For each frame, the places in `counts` of the rarest `kept` pixels that are new in its episode, and then -1s.
// `shown` [envs, scenes, 1764] has a bit for each grey level, and `counts` [scenes, 1764, 8] counts frames.
Array<int32_t> new_pixels(const Array<uint8_t>& frames, const Array<uint8_t>& scenes, const Array<int64_t>& envs,
                          Array<uint8_t> shown, Array<uint32_t> counts, Size kept, bool learns) {
    require_frames(frames);
    const Size count = frames.shape(0);
    require(scenes.size() == count && envs.size() == count && kept > 0, "each frame needs a scene and an environment");
    require(shown.ndim() == 3 && shown.shape(2) == kFramePixels && counts.size() == shown.shape(1) * kFramePixels * kLevels,
            "the memory does not fit these counts");
    Array<int32_t> result({count, kept});
    std::fill_n(result.mutable_data(), result.size(), -1);
    uint32_t* visits = counts.mutable_data();
    const auto is_rarer = [=](int32_t one, int32_t other) {
        return visits[one] != visits[other] ? visits[one] < visits[other] : one < other;
    };
    for (Size n = 0; n < count; ++n) {
        const Size env = envs.data()[n], scene = scenes.data()[n];
        require(env >= 0 && env < shown.shape(0) && scene < shown.shape(1), "there is no such environment or scene");
        const uint8_t* frame = frames.data(n);
        uint8_t* levels = shown.mutable_data(env, scene);
        int32_t fresh[kFramePixels], *end = fresh;
        for (Size i = 0; i < kFramePixels; ++i) {
            const int level = frame[i] / (256 / kLevels);
            const auto place = static_cast<int32_t>((scene * kFramePixels + i) * kLevels + level);
            visits[place] += learns && visits[place] < UINT32_MAX;
            if (levels[i] >> level & 1) continue;
            levels[i] |= 1 << level;
            *end++ = place;
        }
        std::partial_sort_copy(fresh, end, result.mutable_data(n), result.mutable_data(n) + kept, is_rarer);
    }
    return result;
}

// The mean of 1/√n over each row of `new_pixels`, where a -1 counts as 0 and an unseen pixel as 1.
Array<float> pixel_rarity(const Array<int32_t>& places, const Array<uint32_t>& counts) {
    require(places.ndim() == 2 && places.shape(1) > 0, "the codes must have the shape [count, pixels]");
    const Size count = places.shape(0), kept = places.shape(1), size = counts.size();
    Array<float> result(count);
    float* rarity = result.mutable_data();
    const int32_t* place = places.data();
    for (Size n = 0; n < count; ++n) {
        float sum = 0;
        for (const int32_t* end = place + kept; place < end; ++place) {
            require(*place < size, "a code lies outside the counts");
            if (*place >= 0) sum += 1 / std::sqrt(static_cast<float>(std::max(counts.data()[*place], 1u)));
        }
        rarity[n] = sum / static_cast<float>(kept);
    }
    return result;
}

}  // namespace

void bind_scenes(py::module_& module) {
    module.def("find_scenes", &find_scenes, py::arg("frames"), in_place("backgrounds"), in_place("leads"),
               in_place("voters"), py::arg("reach"), py::arg("most_voters"), py::arg("learns"));
    module.def("new_pixels", &new_pixels, py::arg("frames"), py::arg("scenes"), py::arg("envs"), in_place("shown"),
               in_place("counts"), py::arg("kept"), py::arg("learns"));
    module.def("pixel_rarity", &pixel_rarity);
}

}  // namespace gaex
