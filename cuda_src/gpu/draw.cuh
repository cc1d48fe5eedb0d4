// Random draws on the GPU. A thread makes one block of words, and writes the draws that fall in its run.
#pragma once

#include "ops/distributions.h"
#include "gpu/common.cuh"

namespace pm {

// See `Runs` in _geometry.py.
template <int Rank> struct DrawWalk {
    i64 visits, length;
    Extents<3> order;  // The run within its layer, the block within that run, and the layer.
    Extents<Rank> extents;
    Strides<Rank> strides;
};

template <class Distribution, class Target, class Index, int Rank, class... Parameter>
PM_FN void draw(const DrawWalk<Rank>& walk, Stored<Target>* target, Word<u64> first_key,
                Word<u64> second_key, Word<u64> position, Parameter... parameters) {
    using Element = Stored<Target>;
    using Whole = Pack<Element, sizeof(Element) == 8 ? 2 : 4>;
    constexpr int in_pack = sizeof(Whole) / sizeof(Element);
    const Distribution distribution{parameters.value...};
    const Philox philox{{first_key.value, second_key.value}};
    const Index length = (Index)walk.length;

    const i64 threads = (i64)gridDim.x * blockDim.x;
    for (i64 visit = (i64)blockIdx.x * blockDim.x + threadIdx.x; visit < walk.visits; visit += threads) {
        const auto job = walk.order.locate((Index)visit);
        const Index run_start = (job.at[2] * (Index)walk.order.axes[0].size + job.at[0]) * length;
        const u64 run_position = position.value + run_start;
        // The block may begin before the run, or end after it.
        const Index first = job.at[1] * words_in_block - (Index)(run_position % words_in_block);
        if (first >= length) continue;

        const Block bits = distribution.bits(philox, run_position / words_in_block + job.at[1]);
        const auto early = distribution.values(bits.at[0], bits.at[1]);
        const auto late = distribution.values(bits.at[2], bits.at[3]);
        const Element drawn[] = {cast<Target>(early.first), cast<Target>(early.second),
                                 cast<Target>(late.first), cast<Target>(late.second)};

        auto place = walk.extents.locate(run_start + (first < 0 ? 0 : first));
        Element* const out = target + walk.strides.offset(place);
        const bool side_by_side = walk.strides.of[0] == 1 && first >= 0 && first + words_in_block <= length &&
                                  place.at[0] + words_in_block <= (Index)walk.extents.axes[0].size;
        if (side_by_side && (u64)out % sizeof(Whole) == 0) {
            PM_UNROLL
            for (int pack = 0; pack < words_in_block / in_pack; ++pack) {
                Whole whole;
                PM_UNROLL
                for (int lane = 0; lane < in_pack; ++lane) whole.at[lane] = drawn[pack * in_pack + lane];
                ((Whole*)out)[pack] = whole;
            }
            continue;
        }
        PM_UNROLL
        for (int lane = 0; lane < words_in_block; ++lane) {
            if (first + lane < 0 || first + lane >= length) continue;
            target[walk.strides.offset(place)] = drawn[lane];
            walk.extents.advance(place);
        }
    }
}

}  // namespace pm
