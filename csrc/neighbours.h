// Exact nearest neighbours among a few thousand short points.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common.h"
#include "simd.h"

namespace gaex {

// The layout of a ring of points in a flat array that the caller owns: a header, and then blocks of 16 points,
// stored coordinate by coordinate so that one vector instruction serves a whole block.
class Ring {
  public:
    static constexpr Size kBlock = 16;

    Ring(Size width, Size capacity) : width_(width), capacity_(capacity) {
        require(width > 0 && capacity > 0 && capacity <= 1 << 24, "a ring needs a width, and from 1 to 2^24 points");
    }

    Size width() const { return width_; }
    Size size() const { return kBlock + (capacity_ + kBlock - 1) / kBlock * kBlock * width_; }
    Size filled(const float* ring) const { return counter(ring[0], capacity_); }
    bool full(const float* ring) const { return filled(ring) == capacity_; }
    void clear(float* ring) const { ring[0] = ring[1] = 0; }

    void add(float* ring, const float* point) const {
        const Size at = counter(ring[1], capacity_ - 1);
        float* first = ring + kBlock + at / kBlock * kBlock * width_ + at % kBlock;
        for (Size i = 0; i < width_; ++i) first[i * kBlock] = point[i];
        ring[0] = static_cast<float>(std::min(filled(ring) + 1, capacity_));
        ring[1] = static_cast<float>((at + 1) % capacity_);
    }

    // The `count` least squared distances, in rising order, and infinity where the ring has too few points.
    template <int Width>
    GAEX_INLINE void nearest(Lanes<Width>, const float* ring, const float* point, float* least, Size count) const {
        std::fill_n(least, count, HUGE_VALF);
        const float* block = ring + kBlock;
        for (Size left = filled(ring); left > 0; left -= kBlock, block += kBlock * width_) {
            float squares[kBlock];
            for (Size lane = 0; lane < kBlock; lane += Width) squared_distances<Width>(block + lane, point, squares + lane);
            int closer = 0;
#pragma GCC unroll 1
            for (Size lane = 0; lane < kBlock; ++lane) closer |= squares[lane] < least[count - 1];
            if (!closer) continue;
            const Size used = std::min(left, kBlock);
#pragma GCC unroll 1
            for (Size lane = 0; lane < used; ++lane) insert(squares[lane], least, count);
        }
    }

    // Checks that `rings` is [environments, size], and that `envs` numbers some of them.
    void check(const Array<float>& rings, const Array<int64_t>& envs) const {
        require(rings.ndim() == 2 && rings.shape(1) == size(), "the memory does not fit this bonus");
        check_envs(envs, rings.shape(0));
    }

    static void check_envs(const Array<int64_t>& envs, Size count) {
        require(std::all_of(envs.data(), envs.data() + envs.size(), [=](int64_t env) { return env >= 0 && env < count; }),
                "environments are numbered from 0 to num_envs - 1");
    }

  private:
    // The header may come from a file, so it is never trusted as an index.
    static Size counter(float stored, Size most) {
        return stored > 0 ? static_cast<Size>(std::min(stored, static_cast<float>(most))) : 0;
    }

    // From `point` to `Width` neighbouring points of a block.
    template <int Width>
    GAEX_INLINE void squared_distances(const float* coordinates, const float* point, float* squares) const {
        using Vector = typename VectorOf<float, Width>::Type;
        Vector sums[4] = {}, gaps;  // apart, so that each addition need not wait for the last
        const auto add = [&](Size i, Vector& sum) __attribute__((always_inline)) {
            std::memcpy(&gaps, coordinates + i * kBlock, sizeof gaps);
            gaps -= point[i];
            sum += gaps * gaps;
        };
        Size i = 0;
        for (; i + 4 <= width_; i += 4) add(i, sums[0]), add(i + 1, sums[1]), add(i + 2, sums[2]), add(i + 3, sums[3]);
        for (; i < width_; ++i) add(i, sums[0]);
        const Vector total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        std::memcpy(squares, &total, sizeof total);
    }

    static void insert(float square, float* least, Size count) {
        if (!(square < least[count - 1])) return;
        Size at = count - 1;
#pragma GCC unroll 1
        for (; at > 0; --at) {
            if (least[at - 1] <= square) break;
            least[at] = least[at - 1];
        }
        least[at] = square;
    }

    Size width_, capacity_;
};

}  // namespace gaex
