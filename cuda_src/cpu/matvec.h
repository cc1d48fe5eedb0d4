// Contiguous rows times a contiguous vector on the CPU, accumulated in f64. A task is a few rows over one segment
// of the inner axis; the split depends on the shape, not the threads.
#pragma once

#include "cpu/dots.h"

namespace pm {

struct MatvecTable {
    Threads threads;
    i64 matrix_word, results, result_stride, blocks;
    i64 length, segment_length, segments, matrix_stride;
};

// The words are the target, both factors, alpha, beta, and scratch for the segments' sums.
template <class T> void matvec(const void* fixed, const char* words) {
    const auto& table = *(const MatvecTable*)fixed;
    const T* const matrix = read_word<T*>(words, table.matrix_word);
    const T* const vector = read_word<T*>(words, 3 - table.matrix_word);
    const f64 alpha = read_word<T>(words, 3), beta = read_word<T>(words, 4);
    f64* const partials = read_word<f64*>(words, 5);

    const auto finish = [&, out = read_word<T*>(words, 0)](i64 first, i64 count, const f64* sums) {
        const Run<T, Step::any> to{out + first * table.result_stride, table.result_stride};
        for (i64 at = 0; at < count; ++at)
            to[at] = (T)(beta == 0 ? alpha * sums[at] : alpha * sums[at] + beta * to[at]);
    };

    table.threads.for_each(table.blocks * table.segments, [&](i64 task) {
        const i64 segment = table.segments == 1 ? 0 : task / table.blocks,
                  block = task - segment * table.blocks;
        const i64 start = segment * table.segment_length,
                  count = smaller(table.segment_length, table.length - start);
        const T* rows[interleaved_rows];
        f64 sums[interleaved_rows];
        for (int place = 0; place < interleaved_rows; ++place)
            rows[place] = matrix + interleaved_row(table.results, block, place) * table.matrix_stride + start;
        if (table.results == 1) dots<1, 4>(rows, vector + start, count, sums);
        else dots<interleaved_rows, 2>(rows, vector + start, count, sums);
        for (i64 row = block, place = 0; row < table.results; row += table.blocks, ++place) {
            if (table.segments == 1) finish(row, 1, sums + place);
            else partials[segment * table.results + row] = sums[place];
        }
    });

    if (table.segments == 1) return;
    for (i64 segment = 1; segment < table.segments; ++segment)
        for (i64 at = 0; at < table.results; ++at) partials[at] += partials[segment * table.results + at];
    finish(0, table.results, partials);
}

}  // namespace pm
