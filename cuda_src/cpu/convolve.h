// The convolution of two vectors on the CPU. A block of results stays in registers while the weights go by.
#pragma once

#include "cpu/vectors.h"
#include "ops/convolution.h"

namespace pm {

struct ConvolveTable {
    Threads threads;
    Convolution job;
};

template <class T, int Width>
PM_FN void convolve_block(const Convolution& job, i64 place, const Stored<T>* source, const Stored<T>* weights,
                          Stored<T>* totals) {
    // Left to itself, the compiler keeps floats in memory.
    using V = Choose<is_float<T>, Vector<Choose<is_float<T>, T, f64>>, Stored<T>>;
    constexpr int lanes = sizeof(V) / sizeof(T);
    // Between these, a weight meets the source for every result of the block.
    const i64 begin = job.first_tap(place + Width - 1), end = maximum(job.end_tap(place), begin);
    const i64 earliest = job.first_tap(place), last = job.end_tap(place + Width - 1);
    for (i64 first = earliest; first == earliest || first < last; first = job.end_of_group(first)) {
        const i64 stop = smaller(job.end_of_group(first), last);
        V group[Width / lanes] = {};
        const auto add_ragged = [&](i64 from, i64 to) PM_INLINE {
            if (from >= to) return;
            Stored<T> sums[Width];  // Indexing `group` by a variable would keep it out of registers.
            for (int part = 0; part < Width / lanes; ++part) store(sums + part * lanes, group[part]);
            for (i64 tap = from; tap < to; ++tap) {
                const T weight = weights[tap * job.weight_stride];
                const i64 shift = place - tap, reached = smaller(job.length - shift, Width);
                for (i64 lane = maximum<i64>(-shift, 0); lane < reached; ++lane)
                    sums[lane] = add((T)sums[lane], multiply(weight, (T)source[shift + lane]));
            }
            for (int part = 0; part < Width / lanes; ++part) group[part] = load<V>(sums + part * lanes);
        };
        add_ragged(first, smaller(begin, stop));
        for (i64 tap = maximum(first, begin); tap < smaller(stop, end); ++tap) {
            const T weight = weights[tap * job.weight_stride];
            const Stored<T>* const values = source + place - tap;
            for (int part = 0; part < Width / lanes; ++part) {
                if constexpr (lanes > 1) group[part] += weight * load<V>(values + part * lanes);
                else group[part] = add((T)group[part], multiply(weight, (T)values[part]));
            }
        }
        add_ragged(maximum(first, end), stop);
        for (int part = 0; part < Width / lanes; ++part) {
            const V before = first == earliest ? V() : load<V>(totals + part * lanes);
            if constexpr (lanes > 1) store(totals + part * lanes, before + group[part]);
            else totals[part] = add((T)before, (T)group[part]);
        }
    }
}

// The words are the target, the source and the weights.
template <class T> void convolve(const void* fixed, const char* words) {
    constexpr int width = 256 / sizeof(T);
    const auto& table = *(const ConvolveTable*)fixed;
    const i64 in_task = width * ceil_div(1024, table.job.taps);

    table.threads.for_each(ceil_div(table.job.results, in_task), [&](i64 task) {
        const Convolution job = table.job;
        const auto operand = [&](int word) { return read_word<Stored<T>*>(words, word); };
        for (i64 at = task * in_task; at < smaller((task + 1) * in_task, job.results); at += width) {
            Stored<T> last[width], *const totals = at + width <= job.results ? operand(0) + at : last;
            convolve_block<T, width>(job, job.start + at, operand(1), operand(2), totals);
            if (totals == last) __builtin_memcpy(operand(0) + at, last, (job.results - at) * sizeof *last);
        }
    });
}

}  // namespace pm
