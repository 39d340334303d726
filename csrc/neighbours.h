// Exact nearest neighbours among a few thousand short points.
#pragma once

#include <algorithm>
#include <cmath>

#include "common.h"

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
    void nearest(const float* ring, const float* point, float* least, Size count) const {
        std::fill_n(least, count, HUGE_VALF);
        const float* block = ring + kBlock;
        for (Size left = filled(ring); left > 0; left -= kBlock, block += kBlock * width_) {
            float sums[4][kBlock] = {}, squares[kBlock];  // apart, so that each addition need not wait for the last
            Size i = 0;
            for (; i + 4 <= width_; i += 4)
#pragma GCC unroll 4
                for (Size part = 0; part < 4; ++part) add_squared_gaps(block + (i + part) * kBlock, point[i + part], sums[part]);
            for (; i < width_; ++i) add_squared_gaps(block + i * kBlock, point[i], sums[0]);
#pragma GCC unroll 1
            for (Size lane = 0; lane < kBlock; ++lane) squares[lane] = (sums[0][lane] + sums[1][lane]) + (sums[2][lane] + sums[3][lane]);
            int closer = 0;
#pragma GCC unroll 1
            for (Size lane = 0; lane < kBlock; ++lane) closer |= squares[lane] < least[count - 1];
            for (Size lane = 0; closer && lane < std::min(left, kBlock); ++lane) insert(squares[lane], least, count);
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

    static void add_squared_gaps(const float* __restrict coordinates, float own, float* __restrict sums) {
#pragma GCC unroll 1
        for (Size lane = 0; lane < kBlock; ++lane) sums[lane] += (coordinates[lane] - own) * (coordinates[lane] - own);
    }

    static void insert(float square, float* least, Size count) {
        if (!(square < least[count - 1])) return;
        Size at = count - 1;
        for (; at > 0 && least[at - 1] > square; --at) least[at] = least[at - 1];
        least[at] = square;
    }

    Size width_, capacity_;
};

}  // namespace gaex
