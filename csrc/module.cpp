#include "common.h"
#include "simd.h"

PYBIND11_MODULE(_kernels, module) {
    gaex::bind_abstraction(module);
    gaex::bind_counting(module);
    gaex::bind_episodic(module);
    gaex::bind_images(module);
    gaex::bind_neighbours(module);
    gaex::bind_network(module);
    gaex::bind_optimizers(module);
    gaex::bind_scenes(module);
    gaex::bind_squares(module);
    gaex::bind_statistics(module);
    gaex::bind_tiles(module);
    module.def("limit_lanes", [](int lanes) { gaex::lane_limit = lanes; });
    // For the benchmark of the caster in common.h. With other flags, an array goes through pybind11's own.
    using PlainArray = pybind11::array_t<float, pybind11::array::c_style | pybind11::array::forcecast>;
    module.def("size_by_our_caster", [](const gaex::Array<float>& values) { return values.size(); });
    module.def("size_by_pybind11", [](const PlainArray& values) { return values.size(); });
}
