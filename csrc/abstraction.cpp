// Algorithm 1 of the GAEX paper. It is linear, so each frame's row and column sums are enough for the
// motion features, and the difference image is never formed.
#include <cstring>

#include "area.h"
#include "simd.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace gaex {
namespace {

constexpr Size kThumbnailSide = 8;
constexpr Size kMotionSide = 42;
constexpr Size kFeatures = kThumbnailSide * kThumbnailSide + 2 * kMotionSide;
constexpr Size kBlendStep = 32;
constexpr float kMotionDecay = 0.8f;
constexpr float kFeatureScale = 0.1f;

#if defined(__x86_64__)
// For frames of up to 128 columns and 257 rows, so that every sum fits 16 bits.
__attribute__((target("avx512f,avx512bw"))) void sum_lines_avx512(const uint8_t* frame, Size height, Size width, int32_t* sums) {
    typedef uint16_t Words __attribute__((vector_size(64)));
    typedef uint64_t Quads __attribute__((vector_size(64)));
    const Size split = std::min<Size>(width, 64);
    const auto first_bytes = [](Size count) { return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; };
    const __mmask64 masks[2] = {first_bytes(split), first_bytes(width - split)};
    Words even[2] = {}, odd[2] = {};
    for (Size top = 0; top < height; top += 4) {
        // Four rows share one reduction, each in its own 16 bits.
        const Size rows = std::min<Size>(4, height - top);
        Quads packed = {};
        for (Size y = rows; y-- > 0;) {
            packed <<= 16;
            for (int half = 0; half < 2; ++half) {
                // Fresh frames lie in another core's cache, and the processor's own prefetch stops at each page.
                __builtin_prefetch(frame + (top + y) * width + half * 64 + 4096);
                const __m512i pixels = _mm512_maskz_loadu_epi8(masks[half], frame + (top + y) * width + half * split);
                packed += Quads(_mm512_sad_epu8(pixels, __m512i{}));
                even[half] += Words(pixels) & 0xFF;
                odd[half] += Words(pixels) >> 8;
            }
        }
        uint64_t totals = 0;
        for (int lane = 0; lane < 8; ++lane) totals += packed[lane];
        for (Size y = 0; y < rows; ++y, totals >>= 16) sums[top + y] = totals & 0xFFFF;
    }
    uint16_t evens[64], odds[64];
    int32_t columns[128];
    std::memcpy(evens, even, sizeof evens);
    std::memcpy(odds, odd, sizeof odds);
    for (int pair = 0; pair < 64; ++pair) columns[2 * pair] = evens[pair], columns[2 * pair + 1] = odds[pair];
    std::copy_n(columns, width, sums + height);
}
#endif

// Writes the sums of the rows and then of the columns.
GAEX_INLINE void sum_lines([[maybe_unused]] int lanes, const uint8_t* frame, Size height, Size width, int32_t* sums) {
    int32_t* __restrict rows = sums;
    int32_t* __restrict columns = sums + height;
#if defined(__x86_64__)
    if (lanes == 16 && width <= 128 && height <= 257) return sum_lines_avx512(frame, height, width, sums);
    // Strips of 16 columns, whose sums fit 16 bits for up to 257 rows.
    if (width >= 16 && height <= 257) {
        const __m128i zero = _mm_setzero_si128();
        const __m128i lane = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        __m128i row_halves[257];
        for (Size y = 0; y < height; ++y) row_halves[y] = zero;
        for (Size x = 0; x < width; x += 16) {
            // The last strip steps back to stay inside the frame, and masks the columns already summed.
            const Size start = std::min(x, width - 16);
            const __m128i fresh = _mm_cmpgt_epi8(lane, _mm_set1_epi8(static_cast<char>(x - start - 1)));
            __m128i strip[2] = {zero, zero};
            for (Size y = 0; y < height; ++y) {
                const __m128i pixels = _mm_loadu_si128(reinterpret_cast<const __m128i*>(frame + y * width + start));
                row_halves[y] = _mm_add_epi32(row_halves[y], _mm_sad_epu8(_mm_and_si128(pixels, fresh), zero));
                strip[0] = _mm_add_epi16(strip[0], _mm_unpacklo_epi8(pixels, zero));
                strip[1] = _mm_add_epi16(strip[1], _mm_unpackhi_epi8(pixels, zero));
            }
            uint16_t totals[16];
            std::memcpy(totals, strip, sizeof totals);
            std::copy_n(totals, 16, columns + start);
        }
        for (Size y = 0; y < height; ++y)
            rows[y] = _mm_cvtsi128_si32(_mm_add_epi32(row_halves[y], _mm_srli_si128(row_halves[y], 8)));
        return;
    }
#endif
    std::fill_n(columns, width, 0);
    for (Size y = 0; y < height; ++y) {
        int32_t sum = 0;
        for (Size x = 0; x < width; ++x) {
            sum += frame[y * width + x];
            columns[x] += frame[y * width + x];
        }
        rows[y] = sum;
    }
}

class Abstraction {
  public:
    Abstraction(Size height, Size width)
        : height_(height), width_(width), thumbnail_y_(height, kThumbnailSide), thumbnail_x_(width, kThumbnailSide),
          motion_y_(height, kMotionSide), motion_x_(width, kMotionSide) {
        require(std::max(height, width) <= 65536, "a frame side can be at most 65536 pixels");
    }

    Array<float> apply(const Array<uint8_t>& stacks) const {
        const Size axes = stacks.ndim();
        require(axes >= 3 && stacks.shape(axes - 3) > 0 && stacks.shape(axes - 2) == height_ &&
                    stacks.shape(axes - 1) == width_,
                "stacks must have the shape [..., depth, height, width]");
        std::vector<Size> shape(stacks.shape(), stacks.shape() + axes - 2);
        const Size depth = shape.back(), stack_size = depth * height_ * width_, count = stacks.size() / stack_size;
        shape.back() = kFeatures;
        Array<float> result(shape);
        const uint8_t* pixels = stacks.data();
        float* features = result.mutable_data();
        {
            ReleaseGil release(stacks.size() * 4);
            std::vector<int32_t> sums(2 * (height_ + width_));
            std::vector<float> line(height_ + width_ + kBlendStep);
            vectorized([&](int lanes) {
                for (Size i = 0; i < count; ++i)
                    abstract(lanes, pixels + i * stack_size, depth, sums.data(), line.data(), features + i * kFeatures);
            });
        }
        return result;
    }

  private:
    GAEX_INLINE void abstract(int lanes, const uint8_t* stack, Size depth, int32_t* sums, float* line, float* features) const {
        const Size lines = height_ + width_;
        int32_t *older = sums, *newer = sums + lines;
        std::fill_n(line, lines, 0.0f);
        sum_lines(lanes, stack, height_, width_, older);
        for (Size frame = 1; frame < depth; ++frame) {
            sum_lines(lanes, stack + frame * height_ * width_, height_, width_, newer);
            for (Size i = 0; i < lines; ++i) line[i] = kMotionDecay * line[i] + static_cast<float>(newer[i] - older[i]);
            std::swap(older, newer);
        }
        for (Size y = 0; y < height_; ++y) line[y] /= static_cast<float>(width_);
        for (Size x = 0; x < width_; ++x) line[height_ + x] /= static_cast<float>(height_);
        motion_y_.apply(line, features + kThumbnailSide * kThumbnailSide);
        motion_x_.apply(line + height_, features + kFeatures - kMotionSide);

        // Reading on past each row, where the stack allows it, spares the vector loop a slow remainder.
        const bool room = (depth - 1) * height_ * width_ >= kBlendStep;
        const Size blended = room ? (width_ + kBlendStep - 1) / kBlendStep * kBlendStep : width_;
        for (Size band = 0; band < kThumbnailSide; ++band) {
            thumbnail_y_.blend_rows(band, stack, width_, blended, line);
            thumbnail_x_.apply(line, features + band * kThumbnailSide);
        }
        for (Size i = 0; i < kFeatures; ++i) features[i] *= kFeatureScale;
    }

    Size height_, width_;
    AreaFilter thumbnail_y_, thumbnail_x_, motion_y_, motion_x_;
};

}  // namespace

void bind_abstraction(py::module_& module) {
    py::class_<Abstraction>(module, "Abstraction").def(py::init<Size, Size>()).def("apply", &Abstraction::apply);
}

}  // namespace gaex
