// The memories of the bonuses that compare embeddings: rings of points, and E3B's ellipse.
#include "neighbours.h"

#include <vector>

#include "simd.h"

namespace gaex {
namespace {

Ring ring_for(const Array<float>& rings, const Array<int64_t>& envs, const Array<float>& points, Size capacity) {
    require(points.ndim() == 2 && points.shape(0) == envs.size(), "there must be one point for each of envs");
    const Ring ring(points.shape(1), capacity);
    ring.check(rings, envs);
    return ring;
}

void remember(Array<float> rings, const Array<int64_t>& envs, const Array<float>& points, Size capacity) {
    const Ring ring = ring_for(rings, envs, points, capacity);
    for (Size n = 0; n < envs.size(); ++n) ring.add(rings.mutable_data(envs.data()[n]), points.data(n));
}

// [N, count] squared distances from each point to the nearest in its environment's ring.
Array<float> nearest(const Array<float>& rings, const Array<int64_t>& envs, const Array<float>& points, Size capacity,
                     Size count) {
    const Ring ring = ring_for(rings, envs, points, capacity);
    require(count > 0, "at least one neighbour is needed");
    Array<float> result({envs.size(), count});
    float* least = result.mutable_data();
    {
        ReleaseGil release(envs.size() * ring.size());
        vectorized([=, all = rings.data(), env = envs.data(), point = points.data(), rows = envs.size()](auto lanes) {
            for (Size n = 0; n < rows; ++n)
                ring.nearest(lanes, all + env[n] * ring.size(), point + n * ring.width(), least + n * count, count);
        });
    }
    return result;
}

// For each point f, returns fᵀC⁻¹f and then adds f fᵀ to its environment's C, of which `inverses` holds the inverse.
Array<float> widen_ellipses(Array<double> inverses, const Array<int64_t>& envs, const Array<float>& points) {
    require(points.ndim() == 2 && points.shape(0) == envs.size() && inverses.ndim() == 3 &&
                inverses.shape(1) == points.shape(1) && inverses.shape(2) == points.shape(1),
            "the memory does not fit this bonus");
    Ring::check_envs(envs, inverses.shape(0));
    Array<float> result(envs.size());
    std::vector<double> scratch(points.shape(1));
    vectorized([&, all = inverses.mutable_data(), forms = result.mutable_data(), width = points.shape(1)](auto) {
        double* __restrict solved = scratch.data();
        for (Size n = 0; n < envs.size(); ++n) {
            double* __restrict inverse = all + envs.data()[n] * width * width;
            const float* point = points.data() + n * width;
            std::fill_n(solved, width, 0.0);
            for (Size i = 0; i < width; ++i)
                for (Size j = 0; j < width; ++j) solved[j] += point[i] * inverse[i * width + j];
            double form = 0;
            for (Size i = 0; i < width; ++i) form += point[i] * solved[i];
            form = std::max(form, 0.0);
            for (Size i = 0; i < width; ++i) {  // Sherman and Morrison's formula
                const double factor = solved[i] / (1 + form);
                for (Size j = 0; j < width; ++j) inverse[i * width + j] -= factor * solved[j];
            }
            forms[n] = static_cast<float>(form);
        }
    });
    return result;
}

}  // namespace

void bind_neighbours(py::module_& module) {
    module.def("ring_size", [](Size width, Size capacity) { return Ring(width, capacity).size(); });
    module.def("remember", &remember, in_place("rings"), py::arg("envs"), py::arg("points"), py::arg("capacity"));
    module.def("nearest", &nearest);
    module.def("widen_ellipses", &widen_ellipses, in_place("inverses"), py::arg("envs"), py::arg("points"));
}

}  // namespace gaex
