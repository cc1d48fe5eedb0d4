// Correlation on the GPU. Neighbouring threads run along the fast axis, so the cache serves their shifted
// reads, and each takes `Lines` results across it, which share every load of a weight.
#pragma once

#include "ops/correlation.h"
#include "gpu/common.cuh"

namespace pm {

template <class T, class Source, class Weight, bool MayLeaveImage, class Index, int Lines>
PM_FN void add_products(const Correlation& job, const Stored<Source>* source, const Stored<Weight>* weights,
                        BySpeed<Index> centre, T (&totals)[Lines]) {
    const Index rows = job.rows, columns = job.columns;
    for (Index row = 0; row < rows; ++row) {
        for (Index column = 0; column < columns; ++column) {
            const T weight =
                cast<T>((Weight)weights[row * (Index)job.row_stride + column * (Index)job.column_stride]);
            const BySpeed<Index> shift = job.by_speed<Index>(row - rows / 2, column - columns / 2);
            PM_UNROLL
            for (int line = 0; line < Lines; ++line) {
                const Index fast = centre.fast + shift.fast, slow = centre.slow + shift.slow + line;
                T value = 0;
                if (!MayLeaveImage || (fast >= 0 && fast < (Index)job.extents.fast && slow >= 0 &&
                                       slow < (Index)job.extents.slow)) {
                    value = cast<T>((Source)source[fast * (Index)job.source_strides.fast +
                                                   slow * (Index)job.source_strides.slow]);
                }
                totals[line] = add(totals[line], multiply(weight, value));
            }
        }
    }
}

// `bundles` has the fast axis, then the groups of `Lines` along the slow one.
template <class T, class Target, class Source, class Weight, class Index, int Lines>
PM_FN void correlate(const Correlation& job, const Extents<2>& bundles, Stored<Target>* target,
                     const Stored<Source>* source, const Stored<Weight>* weights) {
    const BySpeed<i64> reach = job.by_speed(job.rows / 2, job.columns / 2);
    const i64 count = bundles.axes[0].size * bundles.axes[1].size;
    for (i64 flat = thread_in_grid(); flat < count; flat += threads_in_grid()) {
        const auto bundle = bundles.locate((Index)flat);
        const BySpeed<Index> centre{bundle.at[0], bundle.at[1] * Lines};
        T totals[Lines] = {};
        if (centre.fast >= reach.fast && centre.fast + reach.fast < job.extents.fast &&
            centre.slow >= reach.slow && centre.slow + reach.slow + Lines <= job.extents.slow) {
            add_products<T, Source, Weight, false>(job, source, weights, centre, totals);
        } else {
            add_products<T, Source, Weight, true>(job, source, weights, centre, totals);
        }
        PM_UNROLL
        for (int line = 0; line < Lines; ++line) {
            if (centre.slow + line < job.extents.slow) {
                target[centre.fast * (Index)job.target_strides.fast +
                       (centre.slow + line) * (Index)job.target_strides.slow] = cast<Target>(totals[line]);
            }
        }
    }
}

}  // namespace pm
