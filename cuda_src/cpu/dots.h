// Dense rows times a dense vector on the CPU, in f64. Neighbouring terms go to different lanes, so nothing is
// transposed. The order depends on their number, and on the `Depth` of vectors that take turns.
#pragma once

#include "cpu/registers.h"

namespace pm {

template <int Rows, int Depth, class T> PM_FN void dots(const T* const* rows, const T* vector, i64 count, f64* totals) {
    const auto add = [=](auto& total, int row, i64 at) PM_INLINE {
        total = plus_product<T>(total, widened(rows[row] + at, total), widened(vector + at, total));
    };
    Wide sums[Rows][Depth] = {};
    i64 at = 0;
    for (; at + 4 * Depth <= count; at = opaque(at + 4 * Depth)) {
        for (int row = 0; row < Rows; ++row)
            for (int part = 0; part < Depth; ++part) add(sums[row][part], row, at + 4 * part);
    }
    for (; Depth > 1 && at + 4 <= count; at += 4)
        for (int row = 0; row < Rows; ++row) add(sums[row][0], row, at);
    for (int row = 0; row < Rows; ++row) {
        for (int part = 1; part < Depth; ++part) sums[row][0] += sums[row][part];
        totals[row] = fold_lanes<f64>(sums[row][0], [](auto a, auto b) PM_INLINE { return a + b; });
    }
    for (int left = 0; left < 3 && at + left < count; ++left)
        for (int row = 0; row < Rows; ++row) add(totals[row], row, at + left);
}

}  // namespace pm
