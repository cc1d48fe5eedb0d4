// How reductions and scans walk their lines on the CPU.
//
// "Along" vectorises within one line. "Across" takes a bundle of neighbouring lines and gives each a lane,
// for data whose lines are the slow direction, or are too short to fill a vector.
#pragma once

#include "cpu/vectors.h"
#include "math/arithmetic.h"

namespace pm {

template <int Sides>
static __attribute__((noinline)) void walk_axes(Offsets<Sides>& offsets, const Axis<Sides>* axes, i64 rank, i64 index) {
    offsets.walk(axes, rank, index);
}

// The offsets of a flat index into some axes. Many places ask, so the general case stays out of line.
template <int Sides> PM_FN Offsets<Sides> offsets_at(const Axis<Sides>* axes, i64 rank, i64 index) {
    Offsets<Sides> offsets;
    if (rank == 1) {
        for (int side = 0; side < Sides; ++side) offsets.of[side] = opaque(index * axes[0].strides[side]);
    } else {
        Offsets<Sides> walked;
        walk_axes(walked, axes, rank, index);
        for (int side = 0; side < Sides; ++side) offsets.of[side] = opaque(walked.of[side]);
    }
    return offsets;
}

// The axes within a line, of which the first is the fastest in the order of its elements.
template <int Sides> struct Line {
    const Axis<Sides>* axes;
    i64 rank, piece_length;
    i64 inner, period;  // The axis that loops walk, and the elements from one of its steps to the next.

    PM_FN Offsets<Sides> at(i64 index) const { return offsets_at(axes, rank, index); }

    // Covers some elements by calls of `body(index, count)`, each for `count` steps of the inner axis.
    template <class Body> PM_FN void for_each_run(i64 begin, i64 end, Body body) const {
        for (i64 first = begin; first < smaller(begin + period, end); ++first) {
            for (i64 index = first, count; index < end; index += count * period) {
                count = end - index;
                if (rank > 1) {
                    const i64 extent = axes[inner].extent;
                    count = smaller(extent - index / period % extent, ceil_div(count, period));
                }
                body(index, count);
            }
        }
    }
};

// The sides are those of `Lines` in pmat/backends/_geometry.py. The last gives the place of a line's state.
template <int Sides> struct LineTable {
    Threads threads;
    i64 bundle_width, bundles, bundles_in_axis, segments, segment_length, segment_stride;
    i64 line_length, piece_length, inner, period, as_one, kept_rank, reduced_rank;
    Axis<Sides> axes[];

    PM_FN const Axis<Sides>& between_lines() const { return axes[0]; }
    PM_FN const Axis<Sides>& in_line() const { return axes[kept_rank + inner]; }
    PM_FN Line<Sides> line() const { return {axes + kept_rank, reduced_rank, piece_length, inner, period}; }
    PM_FN i64 end_of(i64 segment) const { return smaller((segment + 1) * segment_length, line_length); }
    // If lines are cut, a second table follows, whose segments are the states that make up each result.
    PM_FN const LineTable& results() const { return *(const LineTable*)(axes + kept_rank + reduced_rank); }
};

template <int Sides> struct Chunk {
    Offsets<Sides> at;
    i64 count;
};

// Bundle number `index`: where its first line starts, and how many lines it has. They are neighbours, unless
// they are spread as far apart as can be.
template <int Sides>
PM_FN Chunk<Sides> bundle_at(const LineTable<Sides>& table, i64 index, bool is_spread = false) {
    const i64 extent = table.between_lines().extent, width = table.bundle_width;
    const i64 in_axis = table.bundles_in_axis;
    const i64 number = table.kept_rank == 1 ? index : index % in_axis;
    const i64 first = is_spread ? number : number * width;
    const i64 index_of_line = first + (table.kept_rank == 1 ? 0 : index / in_axis * extent);
    Chunk<Sides> bundle{offsets_at(table.axes, table.kept_rank, index_of_line),
                        is_spread ? width : smaller(width, extent - first)};
    while (is_spread && first + (bundle.count - 1) * in_axis >= extent) --bundle.count;
    return bundle;
}

// The elements of a bundle. `S` is the step in the direction that is vectorised.
template <class T, bool Along, Step S> struct Bundle {
    Stored<T>* data;
    i64 row_stride, line_stride;

    template <int Sides>
    static PM_FN Bundle open(const LineTable<Sides>& table, const char* words, int word, int side,
                             i64 offset) {
        return {read_word<Stored<T>*>(words, word) + offset, table.in_line().strides[side],
                table.between_lines().strides[side]};
    }
    PM_FN Stored<T>& operator()(i64 row, i64 line) const {
        if constexpr (Along) return Run<Stored<T>, S>{data + line * line_stride, row_stride}[row];
        else return Run<Stored<T>, S>{data + row * row_stride, line_stride}[line];
    }
    PM_FN Bundle from(i64 row) const { return {&(*this)(row, 0), row_stride, line_stride}; }
    PM_FN void prefetch(i64 first, i64 lines) const { Run<Stored<T>, S>{data}.prefetch(first, lines); }
};

template <bool Along, class Body> PM_FN void for_each_element(i64 rows, i64 lines, Body body) {
    if constexpr (Along) {
        PM_VECTORISE
        for (i64 row = 0; row < rows; ++row) body(row, 0);
    } else {
        for (i64 row = 0; row < rows; ++row) {
            PM_VECTORISE
            for (i64 line = 0; line < lines; ++line) body(row, line);
        }
    }
}

}  // namespace pm
