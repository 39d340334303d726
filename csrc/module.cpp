#include "common.h"
#include "simd.h"

PYBIND11_MODULE(_kernels, module) {
    gaex::bind_abstraction(module);
    gaex::bind_counting(module);
    gaex::bind_images(module);
    gaex::bind_network(module);
    gaex::bind_optimizers(module);
    gaex::bind_statistics(module);
    gaex::bind_tiles(module);
    module.def("limit_lanes", [](int lanes) { gaex::lane_limit = lanes; });
}
