// Ordered products of matrices on the CPU. A tile of results stays in registers while a run of terms goes by.
#pragma once

#include "cpu/ordered_task.h"

namespace pm {

// Where a register begins that is to hold element `first` of `count`. The last one overlaps the one before.
template <class T> PM_FN i64 lane_zero(i64 first, i64 count) {
    return smaller(first, count - smaller(count, lanes_of<T>));
}

// Copies lines into slivers of `Width`, in which the lines' elements of one step lie together.
template <int Width, class T>
__attribute__((noinline)) void pack_slivers(Register<T>* to, const T* from, i64 lines, i64 line_stride, i64 steps,
                                            i64 step_stride) {
    using Lines = LinesInLanes<T>;
    constexpr int lanes = lanes_of<T>, across = (Width + lanes - 1) / lanes;
    if (line_stride == 1 && lines >= lanes) {
        for (i64 step = 0; step < steps; ++step, from += step_stride, to += across) {
            Run<const T, Step::unit>{from + 8 * step_stride}.prefetch(0, lines);
            Register<T>* next = to;
            for (i64 first = 0; first < lines; first += Width, next += steps * across) {
                for (int at = 0; at < across; ++at)
                    next[at] = load_register(from + lane_zero<T>(first + at * lanes, lines));
            }
        }
        return;
    }
    for (i64 first = 0; first < lines; first += Width, to += steps * across) {
        for (int at = 0; at < across; ++at) {
            Register<T>* next = to + at;
            Lines source;
            source.point(from, line_stride, lane_zero<T>(first + at * lanes, lines), lines);
            i64 step = 0;
            for (; step_stride == 1 && step + Lines::side <= steps; step += Lines::side) {
                Register<T> square[Lines::side];
                source.transposed(step, square);
                for (int within = 0; within < Lines::side; ++within, next += across) *next = square[within];
            }
            for (; step < steps; ++step, next += across) *next = source.gathered(step * step_stride);
        }
    }
}

template <class T> struct Tiles {
    using V = Register<T>;
    static constexpr int lanes = lanes_of<T>, height = 6 / parts_in<T>, across = register_count / 8;
    static constexpr int left_across = (height + lanes - 1) / lanes, panel_rows = (sizeof(T) == 4 ? 8 : 4) * height;
    static_assert(panel_rows / height * left_across * terms_in_run * sizeof(V) <= left_panel_bytes);

    // Rows of `count` elements, which lie `pitch` apart.
    struct Rows {
        T* first;
        i64 pitch, count;
    };

    // Sets `to` to one run of a strip of tiles, plus any totals from `before`, which are whole registers.
    static __attribute__((noinline)) void add_run(const Rows& to, const V* before, i64 registers,
                                                  const T* const (&left)[height], i64 left_step, const V* right,
                                                  i64 steps) {
        for (i64 first = 0; first < registers; first += across) {
            RunSums<T> sums[height][across];
            for (int row = 0; before && row < height; ++row) __builtin_prefetch(before + row * registers + first);
            const V* const end = right + steps * across;
            i64 offset = 0;
            do {
#pragma GCC unroll 6
                for (int row = 0; row < height; ++row) {
#pragma GCC unroll 4
                    for (int at = 0; at < across; ++at) sums[row][at].add(left[row] + offset, right[at]);
                }
                offset = opaque(offset + left_step);
            } while ((right += across) != end);
            const Rows out = to;
            const auto finish = [&](auto earlier) PM_INLINE {
#pragma GCC unroll 6
                for (int row = 0; row < height; ++row) {
#pragma GCC unroll 4
                    for (int at = 0; at < across; ++at) {
                        store(out.first + row * out.pitch + lane_zero<T>((first + at) * lanes, out.count),
                              earlier(row * registers + first + at) + sums[row][at].value());
                    }
                }
            };
            if (before) finish([=](i64 place) PM_INLINE { return before[place]; });
            else finish([](i64) PM_INLINE { return V(); });
        }
    }

    // The room holds a panel of the left factor, a run of the right, and the totals.
    static __attribute__((noinline)) void multiply(const OrderedTable& table, const ProductTask<T>& task, V* room) {
        const i64 registers = ceil_div(task.columns, across * lanes) * across, pitch = registers * lanes;
        const i64 left_row = table.rows.strides[1], left_step = table.left_step;
        // Only a left factor whose terms lie far apart is worth a copy.
        const bool packs_left = (left_step < 0 ? -left_step : left_step) * sizeof(T) > 2 * cache_line;
        const bool is_unscaled = task.alpha == T(1) && task.beta == T(0);
        const bool takes_registers = is_unscaled && task.target_column == 1 && task.columns >= lanes;
        V* const right = room + left_panel_bytes / sizeof(V);
        V* const kept = right + smaller(task.terms, terms_in_run) * registers;
        for (i64 begin = 0; begin < task.terms; begin += terms_in_run) {
            const i64 steps = smaller(terms_in_run, task.terms - begin);
            pack_slivers<across * lanes>(right, task.right + begin * table.right_step, task.columns,
                                         table.columns.strides[2], steps, table.right_step);
            const T* const factor = task.left + begin * left_step;
            for (i64 row = 0; row < task.rows; row += height) {
                const i64 rows = smaller(height, task.rows - row);
                const T* left[height];
                if (packs_left) {
                    const i64 within = row % panel_rows, in_panel = smaller(panel_rows, task.rows - (row - within));
                    if (within == 0)
                        pack_slivers<height>(room, factor + row * left_row, in_panel, left_row, steps, left_step);
                    for (int at = 0; at < height; ++at) {
                        const i64 line = smaller(at, rows - 1), place = line / lanes;
                        left[at] = (const T*)(room + within / height * steps * left_across + place) + within + line -
                                   lane_zero<T>(within + place * lanes, in_panel);
                    }
                } else {
                    for (int at = 0; at < height; ++at) left[at] = factor + (row + smaller(at, rows - 1)) * left_row;
                }
                V* const totals = task.terms > terms_in_run ? kept + row * registers : kept;
                const bool is_last = begin + steps == task.terms;
                const bool is_direct = is_last && takes_registers && rows == height;
                const Rows to = is_direct ? Rows{task.target + row * task.target_row, task.target_row, task.columns}
                                          : Rows{(T*)totals, pitch, is_last ? task.columns : pitch};
                add_run(to, begin ? totals : nullptr, registers, left, packs_left ? left_across * lanes : left_step,
                        right, steps);
                if (is_last && !is_direct) task.deliver(row, rows, (const T*)totals, pitch);
            }
        }
    }

    // For a symmetric result, where the task begins at row `top` and column `first`. It leaves out the rows above
    // its square on the diagonal, and copies those below that square to where other tasks leave out theirs.
    static __attribute__((noinline)) void multiply_and_mirror(const OrderedTable& table, ProductTask<T> task, i64 top,
                                                              i64 first, V* room) {
        const i64 down = task.target_row, right = task.target_column, bottom = top + task.rows;
        T* const corner = task.target - top * down - first * right;
        if (const i64 above = first - top; above > 0)
            task.rows -= above, task.left += above * table.rows.strides[1], task.target += above * down;
        if (task.rows <= 0) return;
        multiply(table, task, room);
        constexpr int together = cache_line / sizeof(T);
        for (i64 begin = maximum(top, first + task.columns); begin < bottom; begin += together) {
            for (i64 column = first; column < first + task.columns; ++column) {
                for (i64 row = begin; row < smaller(begin + together, bottom); row = opaque(row + 1))
                    corner[column * down + row * right] = corner[row * down + column * right];
            }
        }
    }
};

}  // namespace pm
