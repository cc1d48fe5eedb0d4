// Reductions on the GPU.
#pragma once

#include "gpu/lines.cuh"

namespace pm {

template <class R, class Source, class Target, class L>
PM_FN void reduce_whole(const L& lines, Stored<Target>* target, const Stored<Source>* source, f64 ddof) {
    for (i64 job = blockIdx.x; job < lines.jobs; job += gridDim.x) {
        const auto slice = lines.slice(job);
        typename R::State states[L::lines_each];
        summarise<R, Source, false>(lines, slice, source, states);
        if (!slice.has_line || slice.member != 0) continue;
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line) {
            target[slice.target + line * lines.kept_target.of[0]] =
                cast<Target>(R::finish(states[line], lines.length, ddof));
        }
    }
}

template <class R, class Target, class L> PM_FN void reduce_segments(const L& lines, Stored<Target>* target,
                                                                     const typename R::State* partials,
                                                                     f64 ddof) {
    merge_segments<R>(lines, partials, [&](i64 line, typename R::State state) {
        const auto place = lines.kept.locate((typename L::Index)line);
        target[lines.kept_target.offset(place)] = cast<Target>(R::finish(state, lines.length, ddof));
    });
}

}  // namespace pm
