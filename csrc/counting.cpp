// SimHash codes, their 64-bit keys, and the tables that count keys.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "matmul.h"
#include "simd.h"

namespace gaex {
namespace {

// Bit j of a row's code is set where rows x planes + offsets is positive. `planes` has padded columns.
Array<uint8_t> simhash(const Array<float>& rows, const Array<float>& planes, const Array<float>& offsets) {
    require(rows.ndim() == 2 && planes.ndim() == 2 && planes.shape(0) == rows.shape(1) &&
                planes.shape(1) == offsets.size() && offsets.size() % kPadding == 0,
            "planes must have the shape [features, padded bits], with an offset for each column");
    const Size count = rows.shape(0), width = rows.shape(1), bits = offsets.size();
    Array<uint8_t> result({count, bits / 8});
    uint8_t* code = result.mutable_data();
    const float* offset = offsets.data();
    {
        ReleaseGil release(count * width * bits);
        constexpr Size kChunk = 32;
        std::vector<float> sides(std::min(count, kChunk) * bits);
        std::vector<uint8_t> positive(bits);
        for (Size first = 0; first < count; first += kChunk) {
            const Size chunk = std::min(kChunk, count - first);
            multiply({rows.data() + first * width, width, 1}, planes.data(), sides.data(), chunk, width, bits);
            for (const float* side = sides.data(); side < sides.data() + chunk * bits; side += bits) {
                for (Size bit = 0; bit < bits; ++bit) positive[bit] = side[bit] > -offset[bit];
                for (Size bit = 0; bit < bits; bit += 8) {
                    uint64_t flags;
                    std::memcpy(&flags, positive.data() + bit, 8);
                    *code++ = static_cast<uint8_t>(flags * 0x0102040810204080u >> 56);  // gathers each byte's low bit
                }
            }
        }
    }
    return result;
}

// SplitMix64's finaliser. Saved counts depend on it, so it must not change.
uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9u;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebu;
    return value ^ (value >> 31);
}

// A key that depends on every byte of a row. It is a sum over words, so that a vector can take several at once.
GAEX_INLINE uint64_t key_of(const uint8_t* row, Size width) {
    const auto term = [](uint64_t word, Size place) { return mix(word + mix((place + 1) * 0x9e3779b97f4a7c15u)); };
    const Size words = width / 8;
    uint64_t key = 0, rest = 0;
    for (Size place = 0; place < words; ++place) {
        uint64_t word;
        std::memcpy(&word, row + 8 * place, 8);
        key += term(word, place);
    }
    if (width % 8) std::memcpy(&rest, row + 8 * words, width % 8);
    return key + term(rest, words);
}

Array<uint64_t> fingerprint(const Array<uint8_t>& rows) {
    require(rows.ndim() == 2, "rows must have the shape [count, bytes]");
    const Size width = rows.shape(1);
    Array<uint64_t> result(rows.shape(0));
    uint64_t* keys = result.mutable_data();
    vectorized([=, bytes = rows.data(), count = rows.shape(0)](auto) {
        for (Size i = 0; i < count; ++i) keys[i] = key_of(bytes + i * width, width);
    });
    return result;
}

constexpr std::array<uint64_t, 6> kSketchPrimes = {999931, 999953, 999959, 999961, 999979, 999983};

// Counts up to `max_exact` distinct keys exactly, and any later ones in a count-min sketch.
// Every method holds the GIL, which is what guards the tables.
class Counter {
  public:
    explicit Counter(size_t max_exact) : max_exact_(max_exact), slots_(16) {}

    void add(const Array<uint64_t>& keys) {
        for (Size i = 0, size = keys.size(); i < size; ++i) {
            const uint64_t key = keys.data()[i];
            if (slots_[find(key)].count > 0 || used_ < max_exact_) {
                add_exact(key, 1);
                continue;
            }
            sketch_.resize(sketch_size());
            for_each_bucket(key, [&](size_t at) { sketch_[at] += sketch_[at] < std::numeric_limits<uint32_t>::max(); });
        }
    }

    Array<float> get(const Array<uint64_t>& keys) const {
        Array<float> result(keys.size());
        for (Size i = 0, size = keys.size(); i < size; ++i) {
            const uint64_t key = keys.data()[i];
            uint64_t count = slots_[find(key)].count;
            if (count == 0 && !sketch_.empty()) {
                count = std::numeric_limits<uint64_t>::max();
                for_each_bucket(key, [&](size_t at) { count = std::min<uint64_t>(count, sketch_[at]); });
            }
            result.mutable_data()[i] = static_cast<float>(count);
        }
        return result;
    }

    // 1/sqrt(count), where an unseen key counts as one.
    Array<float> rarity(const Array<uint64_t>& keys) const {
        Array<float> result = get(keys);
        float* values = result.mutable_data();
        for (Size i = 0, count = result.size(); i < count; ++i) values[i] = 1 / std::sqrt(std::max(values[i], 1.0f));
        return result;
    }

    size_t exact_keys() const { return used_; }
    size_t nbytes() const { return slots_.size() * sizeof(Slot) + sketch_.size() * sizeof(uint32_t); }

    // The (key, count) pairs in key order, and the sketch.
    py::tuple dump() const {
        std::vector<Slot> filled;
        std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(filled), [](Slot slot) { return slot.count > 0; });
        std::sort(filled.begin(), filled.end(), [](Slot a, Slot b) { return a.key < b.key; });
        Array<uint64_t> pairs({static_cast<Size>(used_), Size{2}});
        uint64_t* pair = pairs.mutable_data();
        for (Slot slot : filled) *pair++ = slot.key, *pair++ = slot.count;
        return py::make_tuple(pairs, Array<uint32_t>(static_cast<Size>(sketch_.size()), sketch_.data()));
    }

    static Counter restore(size_t max_exact, const Array<uint64_t>& pairs, const Array<uint32_t>& sketch) {
        const size_t buckets = static_cast<size_t>(sketch.size());
        require(pairs.ndim() == 2 && pairs.shape(1) == 2 && (buckets == 0 || buckets == sketch_size()),
                "the saved counts have the wrong shape");
        Counter counter(max_exact);
        for (Size i = 0; i < pairs.shape(0); ++i) counter.add_exact(pairs.at(i, 0), pairs.at(i, 1));
        counter.sketch_.assign(sketch.data(), sketch.data() + buckets);
        return counter;
    }

  private:
    struct Slot {
        uint64_t key = 0, count = 0;
    };

    static size_t sketch_size() { return std::accumulate(kSketchPrimes.begin(), kSketchPrimes.end(), size_t{0}); }

    template <class Visit>
    static void for_each_bucket(uint64_t key, Visit visit) {
        size_t start = 0;
        for (uint64_t prime : kSketchPrimes) {
            visit(start + key % prime);
            start += prime;
        }
    }

    // Linear probing: the key's slot, or the empty one that it would take.
    size_t find(uint64_t key) const {
        const size_t mask = slots_.size() - 1;
        size_t at = mix(key) & mask;
        while (slots_[at].count > 0 && slots_[at].key != key) at = (at + 1) & mask;
        return at;
    }

    void add_exact(uint64_t key, uint64_t count) {
        Slot& slot = slots_[find(key)];
        used_ += slot.count == 0 && count > 0;
        slot = {key, slot.count + count};
        if (2 * used_ <= slots_.size()) return;
        std::vector<Slot> old(2 * slots_.size());
        old.swap(slots_);
        for (Slot moved : old)
            if (moved.count > 0) slots_[find(moved.key)] = moved;
    }

    size_t max_exact_, used_ = 0;
    std::vector<Slot> slots_;
    std::vector<uint32_t> sketch_;
};

}  // namespace

void bind_counting(py::module_& module) {
    module.def("simhash", &simhash);
    module.def("fingerprint", &fingerprint);
    py::class_<Counter>(module, "Counter")
        .def(py::init<size_t>())
        .def("add", &Counter::add)
        .def("get", &Counter::get)
        .def("rarity", &Counter::rarity)
        .def("dump", &Counter::dump)
        .def_static("restore", &Counter::restore)
        .def_property_readonly("exact_keys", &Counter::exact_keys)
        .def_property_readonly("nbytes", &Counter::nbytes);
}

}  // namespace gaex
