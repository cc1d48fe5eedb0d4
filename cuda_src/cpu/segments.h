// Reductions of segments on the CPU. A task is a tile of the target's fastest axis.
#pragma once

#include "cpu/summaries.h"
#include "ops/segments.h"

namespace pm {

struct SegmentTable {
    Threads threads;
    Segments segments;
    i64 tile, tasks, rank;
    Axis<3> axes[];  // With the strides of the target, the source and the segment's number.
};

// The words are the target, the source and the starts. Unless `Along`, a tile lies within one segment.
template <class R, class Source, class Target, bool Along, Step S>
void reduce_segments(const void* fixed, const char* words) {
    constexpr bool has_simd = S == Step::unit && SimdReducer<R, Source>::exists;
    constexpr i64 fewest_in_lanes = has_simd ? 32 / sizeof(Source) : 24;
    const auto& table = *(const SegmentTable*)fixed;
    const i64 tiles = ceil_div(table.axes[0].extent, table.tile);

    table.threads.for_each(table.tasks, [&](i64 task) {
        const Segments segments = table.segments;
        const Axis<3> row = table.axes[0];
        const i64 first = task % tiles * table.tile, width = smaller(table.tile, row.extent - first);
        const i64 lines = Along ? 1 : width;
        Offsets<3> at;
        at.step(row, first);
        at.walk(table.axes + 1, table.rank - 1, task / tiles);

        for (i64 done = 0; done < width; done += lines, at.step(row, 1)) {
            const auto [start, count] = segments.at(read_word<i64*>(words, 2), at.of[2]);
            auto* const x = read_word<Stored<Source>*>(words, 1) + at.of[1] + start * segments.stride;
            const auto open = [&, x](i64 index, i64) PM_INLINE {
                return Elements<Source, Along, S>{
                    {x + index * segments.stride, segments.stride, row.strides[1]}};
            };
            const Line<1> walk{nullptr, 1, Along ? most_staged : 64, 0, 1};
            Summaries<R, Along, Along ? 1 : narrow_bundle> summaries;
            auto* const out = read_word<Stored<Target>*>(words, 0) + at.of[0];
            const auto finish = [&, count = count](i64 line, typename R::State state) PM_INLINE {
                out[line * row.strides[0]] = cast<Target>(R::finish(state, count, 0));
            };
            if constexpr (R::rounds && Along && S == Step::unit && is_same<Source, typename R::Value>) {
                if (count <= block_length) {
                    finish(0, block_state<R>(x, count));
                    continue;
                }
            }
            if (!R::rounds && Along && count < fewest_in_lanes) {
                auto total = R::no_total();
                for (i64 place = 0; place < count; ++place)
                    total = R::join(total, R::term((typename R::Value)open(0, 0)(place, 0), {}, 0));
                finish(0, R::summary({}, total, count));
            } else {
                summaries.of(table.threads, walk, 0, count, lines, open).for_each(lines, finish);
            }
        }
    });
}

}  // namespace pm
