// Picks the vector width at run time, so that one portable binary uses the whole processor.
#pragma once

#include <type_traits>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// For whatever a vectorized kernel calls. Clang's flatten goes only one call deep, and would leave the rest without AVX.
#define GAEX_INLINE inline __attribute__((always_inline))

// For a loop whose turns share nothing. Clang would check that, and unroll it so far that short rows miss the vectors.
#if defined(__clang__)
#define GAEX_INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")
#else
#define GAEX_INDEPENDENT
#endif

namespace gaex {

template <int Count>
using Lanes = std::integral_constant<int, Count>;

template <class Element, int Width>
struct VectorOf {
    typedef Element Type __attribute__((vector_size(Width * sizeof(Element))));
};

// Tests lower this to reach the code that older processors run.
inline int lane_limit = 16;

#if defined(__x86_64__)
template <class Kernel>
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma"), flatten)) void run_avx512(Kernel& kernel) {
    kernel(Lanes<16>{});
}

template <class Kernel>
__attribute__((target("avx2,fma"), flatten)) void run_avx2(Kernel& kernel) {
    kernel(Lanes<8>{});
}

// Optimiser moments decay into subnormal numbers, on which arithmetic can be a hundred times slower.
class FlushSubnormals {
  public:
    FlushSubnormals() { _mm_setcsr(saved_ | 0x8040); }
    ~FlushSubnormals() { _mm_setcsr(saved_); }

  private:
    unsigned saved_ = _mm_getcsr();
};
#endif

// Calls kernel(Lanes<n>), compiled for the widest float vector that this processor has.
template <class Kernel>
void vectorized(Kernel kernel) {
#if defined(__x86_64__)
    FlushSubnormals flush;
    if (lane_limit >= 16 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return run_avx512(kernel);
    if (lane_limit >= 8 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return run_avx2(kernel);
#endif
    kernel(Lanes<4>{});
}

}  // namespace gaex
