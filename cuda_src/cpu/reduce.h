// Reductions on the CPU. A task is one segment of one bundle.
#pragma once

#include "cpu/summaries.h"

namespace pm {

// Halving leaps from row to row, which wastes what the processor fetches beyond each. A plain sum keeps nothing for its
// lines on the stack, so its rows can be this long.
constexpr int longest_summed_as_one = 2048;

// Lines that have no places of their own in the scratch are the rows of one result, and leave one state together.
template <class R, class Found> PM_FN void merge_bundle(Found found, i64 lines, typename R::State* to) {
    typename R::State states[widest_along];
    found.for_each(lines, [&](i64 line, auto state) PM_INLINE { states[opaque(line)] = state; });
    merge_in_pairs<R>(states, lines, 1, 1, 0);
    *to = *states;
}

// Finishes states, and stores them. It knows neither source nor walk, so the kernels in one file can share its tasks.
template <class R, class Target> struct Results {
    const char* words;

    template <class Found> PM_FN void operator()(const Chunk<3>& bundle, i64 stride, i64 length, Found states) const {
        Stored<Target>* const out = read_word<Stored<Target>*>(words, 0) + bundle.at.of[1];
        const f64 ddof = read_word<f64>(words, 2);
        states.for_each(bundle.count, [=](i64 line, typename R::State state) PM_INLINE {
            out[line * stride] = cast<Target>(R::finish(state, length, ddof));
        });
    }

    PM_FN void from_segments(const LineTable<3>& table) const {
        table.threads.for_each(table.bundles, [&table, finish = *this](i64 task) {
            const Chunk<3> bundle = bundle_at(table, task);
            finish(bundle, table.between_lines().strides[1], table.line_length,
                   merge_segments<R>(table, read_word<void*>(finish.words, 3), bundle));
        });
    }
};

// The words are the target, the source, ddof, and scratch for the segments' states.
template <class R, class Source, class Target, bool Along, Step S>
void reduce(const void* fixed, const char* words) {
    using State = typename R::State;
    constexpr int rows_of_states = 2 + __builtin_ctz(stretch_length / block_length);
    static_assert(!folds_floats<R> || longest_summed_as_one * fold_bytes_each +
                                          rows_of_states * widest_bundle * sizeof(State) <= workspace_bytes);
    const auto& table = *(const LineTable<3>*)fixed;
    void* const scratch = read_word<void*>(words, 3);
    const bool is_cut = table.segment_stride != 0;
    const bool is_spread = Along && R::rounds && table.bundle_width == interleaved_rows;
    const Results<R, Target> finish{words};

    using Room = Summaries<R, Along, Along ? widest_along : widest_bundle>;
    const i64 gap = is_spread ? table.bundles_in_axis : 1;
    const auto summarise = [=, &table](Room& room, const Chunk<3>& bundle, i64 begin, i64 end) PM_INLINE {
        auto walk = table.line();
        auto source = Bundle<Source, Along, S>::open(table, words, 1, 0, bundle.at.of[0]);
        source.line_stride *= bundle.count > 1 ? gap : 0;
        auto open = [=, step = table.in_line().strides[1]](i64 index, i64) PM_INLINE {
            Offsets<3> at = walk.at(index);
            return Elements<Source, Along, S>{{source.data + at.of[0], source.row_stride, source.line_stride},
                                              at.of[1], step};
        };
        const i64 as_one = S == Step::unit ? table.as_one : 1;
        return room.of(table.threads, walk, begin, end, bundle.count, open, 0, as_one);
    };

    // One line of flags is mostly decided before a thread could wake. Failing that, the segments after one that
    // decides it are skipped.
    const bool stops = Along && may_stop<R> && table.segment_stride == 1;
    i64 last_needed = table.segments;
    if constexpr (Along && may_stop<R>) {
        Room room;
        const auto states = summarise(room, {{}, 1}, 0, stops ? smaller(block_length, table.line_length) : 0);
        if (is_decided<R>(*states.states, table.line())) return finish({{}, 1}, 0, table.line_length, states);
    }

    // Another core would wait for each reference in turn, so the task holds copies.
    table.threads.for_each(table.bundles * table.segments, [=, &table, &last_needed](i64 task) {
        const i64 segment = table.segments == 1 ? 0 : task / table.bundles, begin = segment * table.segment_length;
        const bool is_skipped = stops && segment > __atomic_load_n(&last_needed, __ATOMIC_RELAXED);
        Chunk<3> bundle = bundle_at(table, task - segment * table.bundles, is_spread);
        Room room;
        auto states = summarise(room, bundle, begin, is_skipped ? begin : table.end_of(segment));
        const i64 stride = table.between_lines().strides[1] * gap;
        // Short lines take as long to finish as to add up, unless the compiler knows that they can be stored whole.
        if (!Along && !is_costly<R> && !is_cut && stride == 1) return finish(bundle, 1, table.line_length, states);
        if (!is_cut) return finish(bundle, stride, table.line_length, states);
        if (stops && is_decided<R>(*states.states, table.line()))
            __atomic_store_n(&last_needed, segment, __ATOMIC_RELAXED);
        if constexpr (Along && R::rounds) {
            if (table.between_lines().strides[2] == 0)
                return merge_bundle<R>(states, bundle.count, (State*)scratch + task);
        }
        auto partials = partials_of<State>(table, scratch, bundle, segment);
        states.copy_to(partials.data, partials.stride * gap, bundle.count);
    });

    if (is_cut) finish.from_segments(table.results());
}

}  // namespace pm
