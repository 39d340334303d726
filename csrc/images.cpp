// Frame preprocessing: grey, area resize, and BASS cell features.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "area.h"
#include "simd.h"

namespace gaex {
namespace {

void require_rgb(const Array<uint8_t>& screens) {
    require(screens.ndim() == 4 && screens.shape(3) == 3, "screens must have the shape [count, height, width, 3]");
}

Array<uint8_t> grey(const Array<uint8_t>& screens) {
    require_rgb(screens);
    Array<uint8_t> result({screens.shape(0), screens.shape(1), screens.shape(2)});
    const uint8_t* input = screens.data();
    uint8_t* output = result.mutable_data();
    const Size pixels = result.size();
    {
        ReleaseGil release(pixels * 4);
        vectorized([=](auto) {
            const uint8_t* __restrict rgb = input;
            uint8_t* __restrict luma = output;
            for (Size i = 0, count = pixels; i < count; ++i)
                luma[i] = static_cast<uint8_t>((2989u * rgb[3 * i] + 5870u * rgb[3 * i + 1] + 1140u * rgb[3 * i + 2] + 5000u) / 10000u);
        });
    }
    return result;
}

// Filters each row and then blends rows, in float32. That order gives ale-py's pixels exactly.
class Resize {
  public:
    Resize(Size height, Size width, Size new_height, Size new_width)
        : height_(height), width_(width), filter_y_(height, new_height), filter_x_(width, new_width) {}

    Array<uint8_t> apply(const Array<uint8_t>& frames) const {
        require(frames.ndim() == 3 && frames.shape(1) == height_ && frames.shape(2) == width_,
                "frames must have the shape [count, height, width]");
        const Size count = frames.shape(0), new_height = filter_y_.outputs(), new_width = filter_x_.outputs();
        Array<uint8_t> result({count, new_height, new_width});
        const uint8_t* input = frames.data();
        uint8_t* output = result.mutable_data();
        {
            ReleaseGil release(frames.size() * 3);
            std::vector<float> narrow(height_ * new_width), line(new_width);
            for (Size i = 0; i < count; ++i) {
                narrow_rows(input + i * height_ * width_, narrow.data());
                for (Size y = 0; y < new_height; ++y, output += new_width) {
                    filter_y_.blend_rows(y, narrow.data(), new_width, new_width, line.data());
                    round_to_even(line.data(), new_width, output);
                }
            }
        }
        return result;
    }

  private:
    void narrow_rows(const uint8_t* row, float* narrow) const {
        const Size new_width = filter_x_.outputs();
        for (Size y = 0; y < height_; ++y, row += width_, narrow += new_width) {
            // Most rows of a console's screen repeat the row above.
            if (y > 0 && std::memcmp(row, row - width_, width_) == 0)
                std::copy_n(narrow - new_width, new_width, narrow);
            else
                filter_x_.apply(row, narrow);
        }
    }

    static void round_to_even(const float* __restrict values, Size count, uint8_t* __restrict pixels) {
        constexpr float kNoFraction = 8388608.0f;  // 2^23: adding it rounds, and unlike lrint it vectorises
        for (Size i = 0; i < count; ++i)
            pixels[i] = static_cast<uint8_t>(static_cast<int32_t>(values[i] + kNoFraction - kNoFraction));
    }

    Size height_, width_;
    AreaFilter filter_y_, filter_x_;
};

Array<float> bass(const Array<uint8_t>& screens, Size cell, Size bins) {
    require_rgb(screens);
    require(cell >= 1 && cell <= 256 && bins >= 1 && bins <= 256, "cell and bins must be from 1 to 256");
    const Size count = screens.shape(0), height = screens.shape(1), width = screens.shape(2);
    Array<float> result({count, (height + cell - 1) / cell * ((width + cell - 1) / cell) * 3});
    const uint8_t* pixels = screens.data();
    float* features = result.mutable_data();
    {
        ReleaseGil release(screens.size());
        std::vector<uint16_t> band(width * 3);
        vectorized([&](auto) {
            const Size stride = width * 3;
            uint16_t* __restrict sums = band.data();
            for (Size i = 0; i < count; ++i)
                for (Size top = 0; top < height; top += cell) {
                    const Size rows = std::min(cell, height - top);
                    std::fill_n(sums, stride, uint16_t{0});
                    for (Size y = 0; y < rows; ++y, pixels += stride) {
                        const uint8_t* __restrict row = pixels;
                        for (Size x = 0; x < stride; ++x) sums[x] = static_cast<uint16_t>(sums[x] + row[x]);
                    }
                    for (Size left = 0; left < width; left += cell) {
                        const Size columns = std::min(cell, width - left);
                        Size totals[3] = {};
                        for (Size x = left; x < left + columns; ++x)
                            for (int channel = 0; channel < 3; ++channel) totals[channel] += sums[3 * x + channel];
                        for (Size total : totals)
                            *features++ = static_cast<float>(std::min(bins - 1, bins * total / (255 * rows * columns)));
                    }
                }
        });
    }
    return result;
}

// From numbers within ±1 to the nearest of 256 levels.
Array<uint8_t> to_pixels(const Array<float>& features) {
    Array<uint8_t> result(std::vector<Size>(features.shape(), features.shape() + features.ndim()));
    vectorized([input = features.data(), output = result.mutable_data(), size = features.size()](auto) {
        const float* __restrict from = input;
        uint8_t* __restrict to = output;
        const Size count = size;
        for (Size i = 0; i < count; ++i)
            to[i] = static_cast<uint8_t>(static_cast<int>(std::rint((std::min(1.0f, std::max(-1.0f, from[i])) + 1) * 127.5f)));
    });
    return result;
}

}  // namespace

void bind_images(py::module_& module) {
    module.def("grey", &grey);
    module.def("to_pixels", &to_pixels);
    module.def("bass", &bass);
    py::class_<Resize>(module, "Resize").def(py::init<Size, Size, Size, Size>()).def("apply", &Resize::apply);
}

}  // namespace gaex
