// Correlation on the CPU. A task is one tile of the result. For each block of weights it copies the patch
// that they reach, padded and cast, so that the innermost loop has no bounds, strides or casts.
#pragma once

#include "ops/correlation.h"
#include "cpu/common.h"

namespace pm {

constexpr i64 tile_length = 256, tile_lines = 16, block_side = 17;
constexpr i64 patch_length = tile_length + block_side - 1, patch_lines = tile_lines + block_side - 1;

struct CorrelateTable {
    Threads threads;
    Correlation job;
};

template <class T, class Source>
PM_FN void copy_patch(const Correlation& job, const Stored<Source>* source, BySpeed<i64> corner,
                      BySpeed<i64> size, Stored<T>* patch) {
    const i64 begin = smaller(maximum<i64>(-corner.fast, 0), size.fast), stride = job.source_strides.fast;
    const i64 end = maximum(smaller(job.extents.fast - corner.fast, size.fast), begin);
    for (i64 line = 0; line < size.slow; ++line, patch += patch_length) {
        const i64 stop = (u64)(corner.slow + line) < (u64)job.extents.slow ? end : begin;
        const i64 first = (corner.slow + line) * job.source_strides.slow + corner.fast * stride;
        for (i64 place = 0; place < begin; ++place) patch[place] = 0;
        PM_VECTORISE
        for (i64 place = begin; place < stop; ++place)
            patch[place] = cast<T>((Source)source[first + place * stride]);
        for (i64 place = stop; place < size.fast; ++place) patch[place] = 0;
    }
}

// Adds the products of `Taps` weights to a line of totals, which are loaded and stored once for them all.
template <int Taps, class T>
PM_FN void add_products(Stored<T>* totals, i64 length, const Stored<T>* patch, const T* weights,
                        const i64* offsets) {
    PM_VECTORISE
    for (i64 place = 0; place < length; ++place) {
        T total = totals[place];
        for (int tap = 0; tap < Taps; ++tap)
            total = add(total, multiply(weights[tap], (T)patch[offsets[tap] + place]));
        totals[place] = total;
    }
}

// The words are the target, the source and the weights.
template <class T, class Target, class Source, class Weight>
void correlate(const void* fixed, const char* words) {
    const auto& table = *(const CorrelateTable*)fixed;
    const Correlation job = table.job;
    const i64 tiles_along = ceil_div(job.extents.fast, tile_length);
    // A block holds whole rows of the weights or part of one, so that blocks keep the order.
    const i64 block_rows = job.columns <= block_side ? block_side : 1;

    table.threads.for_each(tiles_along * ceil_div(job.extents.slow, tile_lines), [=](i64 task) {
        const BySpeed<i64> corner{task % tiles_along * tile_length, task / tiles_along * tile_lines};
        const i64 length = smaller(tile_length, job.extents.fast - corner.fast);
        const i64 lines = smaller(tile_lines, job.extents.slow - corner.slow);
        Stored<T> totals[tile_lines][tile_length], patch[patch_lines * patch_length];
        T weights[block_side * block_side];
        i64 offsets[block_side * block_side];
        __builtin_memset(totals, 0, lines * sizeof totals[0]);

        for (i64 top = 0; top < job.rows; top += block_rows) {
            for (i64 left = 0; left < job.columns; left += block_side) {
                const i64 rows = smaller(block_rows, job.rows - top);
                const i64 columns = smaller(block_side, job.columns - left);
                for (i64 row = 0, tap = 0; row < rows; ++row) {
                    for (i64 column = 0; column < columns; ++column, ++tap) {
                        const i64 at = (top + row) * job.row_stride + (left + column) * job.column_stride;
                        weights[tap] = cast<T>((Weight)read_word<Stored<Weight>*>(words, 2)[at]);
                        const auto step = job.by_speed(row, column);
                        offsets[tap] = step.slow * patch_length + step.fast;
                    }
                }
                const auto shift = job.by_speed(top - job.rows / 2, left - job.columns / 2);
                const auto margin = job.by_speed(rows - 1, columns - 1);
                copy_patch<T, Source>(job, read_word<Stored<Source>*>(words, 1),
                                      {corner.fast + shift.fast, corner.slow + shift.slow},
                                      {length + margin.fast, lines + margin.slow}, patch);

                for (i64 line = 0; line < lines; ++line) {
                    const Stored<T>* const from = patch + line * patch_length;
                    i64 tap = 0;
                    for (; tap + 4 <= rows * columns; tap += 4)
                        add_products<4>(totals[line], length, from, weights + tap, offsets + tap);
                    for (; tap < rows * columns; ++tap)
                        add_products<1>(totals[line], length, from, weights + tap, offsets + tap);
                }
            }
        }

        for (i64 line = 0; line < lines; ++line) {
            const i64 stride = job.target_strides.fast;
            auto* const out = read_word<Stored<Target>*>(words, 0) + corner.fast * stride +
                              (corner.slow + line) * job.target_strides.slow;
            PM_VECTORISE
            for (i64 place = 0; place < length; ++place)
                out[place * stride] = cast<Target>((T)totals[line][place]);
        }
    });
}

}  // namespace pm
