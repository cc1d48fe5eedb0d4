// The plan of an ordered product on the CPU, and what its two kinds of task share.
#pragma once

#include "cpu/registers.h"
#include "ops/products.h"

namespace pm {

constexpr int widest_tile_bytes = 1024;  // A run of the right factor then stays in the second cache.
constexpr int widest_line_bytes = 16384;
constexpr int left_panel_bytes = 131072;

struct OrderedTable {
    Threads threads;
    i64 by_tiles, in_lanes, left_word, right_word;
    i64 inner, left_step, right_step;
    Axis<3> rows, columns;  // With the target's stride and each factor's. Only in lines has the left a column stride.
    i64 rows_in_task, columns_in_task;
    i64 span;  // Terms in a task: a run or a section. If there are more, each part's result goes to the scratch.
    i64 room_bytes, matrices, stack_rank;
    Axis<3> stack[];
};

// For complex numbers, the sums with the left factor's real part, and those with its imaginary part.
template <class T> struct RunSums {
    using V = Register<T>;
    V of[parts_in<T>];

    // GCC would clear an array in halves, and reading them back whole stalls.
    PM_FN RunSums() { of[0] = of[parts_in<T> - 1] = V(); }

    PM_FN void add(const T* left, V right) {
        for (int part = 0; part < parts_in<T>; ++part)
            of[part] = fused_multiply_add(((const Real<T>*)left)[part] - V(), right, of[part]);
    }

    PM_FN void add(V left, V right) {
        of[0] = fused_multiply_add(shuffled<Part<0>>(left, left), right, of[0]);
        if constexpr (is_complex<T>) of[1] = fused_multiply_add(shuffled<Part<1>>(left, left), right, of[1]);
    }

    PM_FN V value() const {
        if constexpr (is_complex<T>) return of[0] + shuffled<TimesI>(-of[1], of[1]);
        else return of[0];
    }

private:
    template <int Which> struct Part {
        static constexpr int from(int place, int) { return place - place % parts_in<T> + Which; }
    };
    struct TimesI {
        static constexpr int from(int place, int count) { return place % 2 ? count + place - 1 : place + 1; }
    };
};

// Some rows and columns of one result, over some of the terms.
template <class T> struct ProductTask {
    i64 rows, columns, terms;
    const T *left, *right;
    T* target;
    i64 target_row, target_column;
    T alpha, beta;

    __attribute__((noinline)) void deliver(i64 first, i64 count, const T* totals, i64 pitch) const {
        const T a = alpha, b = beta;
        const i64 width = columns, stride = target_column;
        const auto each = [&](auto value) PM_INLINE {
            for (T* row = target + first * target_row; count; --count, row += target_row, totals += pitch) {
                if (stride == 1) {
                    PM_VECTORISE
                    for (i64 at = 0; at < width; ++at) row[at] = value(totals[at], row[at]);
                } else {
                    for (i64 at = 0; at < width; ++at) row[at * stride] = value(totals[at], row[at * stride]);
                }
            }
        };
        if (a == T(1) && b == T(0)) each([](T total, const T&) PM_INLINE { return total; });
        else each([=](T total, const T& old) PM_INLINE { return scaled_product(total, a, b, old); });
    }
};

}  // namespace pm
