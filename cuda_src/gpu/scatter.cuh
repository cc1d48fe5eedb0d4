// Scatter-add on the GPU, without atomics, so that duplicates are added in the order of their indices.
//
// A stable sort brings the updates of each slice together. One thread then takes each element of each slice
// that is updated. Nothing here depends on the size of the table.
#pragma once

#include "gpu/common.cuh"
#include "ops/scatter.h"

namespace pm {

constexpr int update_bytes = 16;

// Which slice of the table to add to, and where the values begin.
struct alignas(update_bytes) Update { i64 slice, values; };
static_assert(sizeof(Update) == update_bytes);

struct Indices {
    i64 count, slices;
    Extents<2> extents;
    Strides<2> indices, values;
};

// Sorts each run of `Threads` updates, by counting the updates that come before each.
template <int Threads, class Index>
PM_FN void sort_runs(const Indices& job, Update* sorted, const Index* indices) {
    __shared__ i64 slices[Threads];
    for (i64 first = (i64)blockIdx.x * Threads; first < job.count; first += (i64)gridDim.x * Threads) {
        const int count = (int)smaller<i64>(Threads, job.count - first), own = threadIdx.x;
        Update update = {};
        if (own < count) {
            const auto place = job.extents.locate(first + own);
            update = {wrap_index(indices[job.indices.offset(place)], job.slices), job.values.offset(place)};
            slices[own] = update.slice;
        }
        __syncthreads();
        if (own < count) {
            int rank = 0;
            for (int other = 0; other < count; ++other) rank += slices[other] < update.slice + (other < own);
            sorted[first + rank] = update;
        }
        __syncthreads();
    }
}

// The first position from `begin` whose slice is at least `slice`, or `end`.
PM_FN i64 first_at_least(const Update* sorted, i64 begin, i64 end, i64 slice) {
    while (begin < end) {
        const i64 middle = begin + (end - begin) / 2;
        if (sorted[middle].slice < slice) begin = middle + 1;
        else end = middle;
    }
    return begin;
}

// Merges each `Ways` sorted runs into one. An update's new rank is the sum of its ranks in them all.
template <int Ways> PM_FN void merge_runs(Update* merged, const Update* runs, i64 count, i64 run_length) {
    for (i64 own = thread_in_grid(); own < count; own += threads_in_grid()) {
        const Update update = runs[own];
        const i64 first = own - own % (Ways * run_length), last = smaller(first + Ways * run_length, count);
        i64 rank = first;
        for (i64 begin = first; begin < last; begin += run_length) {
            const i64 end = smaller(begin + run_length, count);
            const bool is_own_run = begin <= own && own < end;
            rank +=
                (is_own_run ? own : first_at_least(runs, begin, end, update.slice + (begin < own))) - begin;
        }
        merged[rank] = update;
    }
}

struct Slices {
    i64 count, size, slice_stride, table_stride, values_stride;
    Extents<2> extents;  // The place in a slice and the update, whichever is faster in the table first.
};

template <class Add, bool SlicesLieTogether>
PM_FN void add_sorted(const Slices& job, Stored<typename Add::Table>* table, const Update* sorted,
                      const Stored<typename Add::Value>* values, Word<typename Add::Product> alpha) {
    constexpr int depth = 16;  // The adds must come one after another, but their loads need not.
    for (i64 flat = thread_in_grid(); flat < job.size; flat += threads_in_grid()) {
        const auto cell = job.extents.locate(flat);
        const i64 place = cell.at[!SlicesLieTogether];
        i64 next = cell.at[SlicesLieTogether];
        const i64 slice = sorted[next].slice;
        if (next > 0 && sorted[next - 1].slice == slice) continue;

        const auto* const own_values = values + place * job.values_stride;
        auto& element = table[slice * job.slice_stride + place * job.table_stride];
        typename Add::Table total = element;
        const auto is_ours = [&](i64 update) { return update < job.count && sorted[update].slice == slice; };
        if (is_ours(next + depth)) {
            const i64 end = first_at_least(sorted, next, job.count, slice + 1);
            for (; next + depth <= end; next += depth) {
                Stored<typename Add::Value> loaded[depth];
                PM_UNROLL
                for (int step = 0; step < depth; ++step)
                    loaded[step] = own_values[sorted[next + step].values];
                PM_UNROLL
                for (int step = 0; step < depth; ++step) total = Add::apply(total, loaded[step], alpha.value);
            }
        }
        for (; is_ours(next); ++next) total = Add::apply(total, own_values[sorted[next].values], alpha.value);
        element = total;
    }
}

}  // namespace pm
