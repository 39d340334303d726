// The default bonus's episodic factor. bonuses/parts/episodic.py has the method; here it is one call for each step.
#include <vector>

#include "matmul.h"
#include "neighbours.h"
#include "simd.h"

namespace gaex {
namespace {

constexpr double kStill = 1e-12;     // a mean squared change below this is none
constexpr double kOutlier = 1e4;     // a squared change counts as at most this many times its mean
constexpr double kHorizon = 65'536;  // after this many steps the sums are halved, so that they follow the policy
constexpr float kSame = 1e-3f;       // a state with a factor below this is not stored again

// Views of one environment's episode. `rows` is [4, D + 1]: the first, last and second last states, and the scale of
// each feature. The spare place after the first state says whether a step has been taken.
struct Episode {
    float* ring;
    double *__restrict origin, *__restrict last, *__restrict second_last, *__restrict scale;
};

class Episodic {
  public:
    Episodic(Size features, Size capacity, double reach, double least_weight, double still_scale)
        : features_(features), ring_(std::min(features, kPadding), capacity), reach_(reach),
          least_weight_(least_weight), still_scale_(still_scale) {}

    Size ring_size() const { return ring_.size(); }

    template <class Number>
    void begin(const Array<Number>& states, const Array<int64_t>& envs, Array<float> rings, Array<double> rows,
               const Array<double>& changes) const {
        check(states, envs, rings, rows, changes);
        for (Size n = 0; n < envs.size(); ++n)
            start(episode(rings.mutable_data(), rows.mutable_data(), envs.data()[n]), states.data(n), changes.data());
    }

    // Returns the states with each one's factor as a last column. They are taken in order, so `envs` may repeat.
    template <class Number>
    Array<Number> visit(const Array<Number>& states, const Array<int64_t>& envs, Array<float> rings, Array<double> rows,
                        Array<double> changes, const Array<float>& projection, bool learns) const {
        check(states, envs, rings, rows, changes);
        require(projection.size() == features_ * kPadding, "the projection does not fit these features");
        Array<Number> codes({envs.size(), features_ + 1});
        std::vector<float> scaled(features_);
        vectorized([&, all_rings = rings.mutable_data(), all_rows = rows.mutable_data(), sums = changes.mutable_data(),
                    code = codes.mutable_data()](auto lanes) {
            for (Size n = 0; n < envs.size(); ++n) {
                const Episode now = episode(all_rings, all_rows, envs.data()[n]);
                const Number* state = states.data() + n * features_;
                if (learns && now.origin[features_]) count_changes(now, state, sums);
                std::copy_n(state, features_, code + n * (features_ + 1));
                code[n * (features_ + 1) + features_] = factor(lanes, now, state, projection.data(), scaled.data());
                advance(now, state);
                if (ring_.full(now.ring)) start(now, state, sums);
            }
        });
        return codes;
    }

  private:
    template <class Number>
    void check(const Array<Number>& states, const Array<int64_t>& envs, const Array<float>& rings,
               const Array<double>& rows, const Array<double>& changes) const {
        ring_.check(rings, envs);
        require(states.ndim() == 2 && states.shape(0) == envs.size() && states.shape(1) == features_,
                "there must be one row of features for each of envs");
        require(rows.size() == rings.shape(0) * 4 * (features_ + 1) && changes.size() == 2 * features_ + 1,
                "the memory does not fit this bonus");
    }

    Episode episode(float* rings, double* rows, Size env) const {
        const Size stride = features_ + 1;
        double* first = rows + env * 4 * stride;
        return {rings + env * ring_.size(), first, first + stride, first + 2 * stride, first + 3 * stride};
    }

    // The scale stays fixed for the episode, or a state would drift away from its own stored point.
    template <class Number>
    GAEX_INLINE void start(const Episode& now, const Number* state, const double* sums) const {
        const double steps = std::max(sums[2 * features_], 1.0);
        double typical_step = 0;
        for (Size i = 0; i < features_; ++i) {
            const bool moves = sums[i] > kStill * steps;
            const double weight = moves ? std::clamp(sums[features_ + i] / sums[i] - 1, least_weight_, 1.0) : 0;
            now.scale[i] = moves ? weight * std::sqrt(steps / sums[i]) : 0;
            typical_step += weight * weight;
        }
        const double unit = reach_ * std::sqrt(typical_step);
        for (Size i = 0; i < features_; ++i) now.scale[i] = now.scale[i] > 0 ? now.scale[i] / unit : still_scale_;
        std::copy_n(state, features_, now.origin);
        std::copy_n(state, features_, now.last);
        now.origin[features_] = 0;
        const float origin[kPadding] = {};
        ring_.clear(now.ring);
        ring_.add(now.ring, origin);
    }

    // `sums` holds each feature's squared changes over one step, those over two, and then the count of steps.
    template <class Number>
    GAEX_INLINE void count_changes(const Episode& now, const Number* state, double* __restrict sums) const {
        double& steps = sums[2 * features_];
        const double share = kOutlier / std::max(steps, 1.0), still = kStill * steps;
        for (Size i = 0; i < features_; ++i) {
            const double one = state[i] - now.last[i], two = state[i] - now.second_last[i];
            const double most = sums[i] > still ? share * sums[i] : HUGE_VAL;
            sums[i] += std::min(one * one, most);
            sums[features_ + i] += std::min(two * two, most);
        }
        if (++steps >= kHorizon)
            for (Size i = 0; i <= 2 * features_; ++i) sums[i] /= 2;
    }

    template <int Width, class Number>
    GAEX_INLINE float factor(Lanes<Width> lanes, const Episode& now, const Number* state, const float* projection,
                             float* __restrict scaled) const {
        for (Size i = 0; i < features_; ++i) scaled[i] = static_cast<float>((state[i] - now.origin[i]) * now.scale[i]);
        float projected[kPadding], square;
        if (features_ > kPadding) multiply({scaled, features_, 1}, projection, projected, 1, features_, kPadding);
        const float* point = features_ > kPadding ? projected : scaled;
        ring_.nearest(lanes, now.ring, point, &square, 1);
        if (square > kSame) ring_.add(now.ring, point);
        return std::min(square, 1.0f);
    }

    template <class Number>
    void advance(const Episode& now, const Number* state) const {
        std::copy_n(now.last, features_, now.second_last);
        std::copy_n(state, features_, now.last);
        now.origin[features_] = 1;
    }

    Size features_;
    Ring ring_;
    double reach_, least_weight_, still_scale_;
};

template <class Number>
void bind_for(py::class_<Episodic>& kind) {
    kind.def("begin", &Episodic::begin<Number>, py::arg("states"), py::arg("envs"), in_place("rings"), in_place("rows"),
             py::arg("changes"));
    kind.def("visit", &Episodic::visit<Number>, py::arg("states"), py::arg("envs"), in_place("rings"), in_place("rows"),
             in_place("changes"), py::arg("projection"), py::arg("learns"));
}

}  // namespace

void bind_episodic(py::module_& module) {
    py::class_<Episodic> kind(module, "Episodic");
    kind.def(py::init<Size, Size, double, double, double>()).def_property_readonly("ring_size", &Episodic::ring_size);
    bind_for<float>(kind);
    bind_for<double>(kind);
}

}  // namespace gaex
