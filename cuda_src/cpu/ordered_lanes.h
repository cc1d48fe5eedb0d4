// A few dense lines of f64 times a vector, outside reproducible mode. Runs and sections keep their order, so that
// blocks can take the product apart, but a run's own terms need not be added one by one.
#pragma once

#include "cpu/dots.h"
#include "cpu/ordered_task.h"

namespace pm {

template <int Count, class T> void some_in_lanes(const ProductTask<T>& task, i64 line, i64 first) {
    f64 totals[Count], of_run[Count];
    for (i64 begin = 0; begin < task.terms; begin += terms_in_run) {
        const f64* lines[Count];
        for (int at = 0; at < Count; ++at) lines[at] = task.right + smaller(first + at, task.columns - 1) * line + begin;
        dots<Count, 1>(lines, task.left + begin, smaller(terms_in_run, task.terms - begin), of_run);
        for (int at = 0; at < Count; ++at) totals[at] = begin ? totals[at] + of_run[at] : of_run[at];
    }
    for (i64 at = 0; at < smaller(Count, task.columns - first); at = opaque(at + 1)) {
        f64& target = task.target[(first + at) * task.target_column];
        target = scaled_product(totals[at], task.alpha, task.beta, target);
    }
}

// A task may be a single run, so it reads as many lines at once as it can: the prefetcher would lose one that rested.
template <class T> PM_FN void multiply_in_lanes(const ProductTask<T>& task, i64 line) {
    for (i64 first = 0; first < task.columns; first += 12) {
        const i64 count = task.columns - first;
        (count > 8 ? some_in_lanes<12, T> : count > 4 ? some_in_lanes<8, T> : some_in_lanes<4, T>)(task, line, first);
    }
}

}  // namespace pm
