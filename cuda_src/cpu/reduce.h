// Reductions on the CPU. A task is one segment of one bundle; the split depends on the shape, not the
// threads.
#pragma once

#include "cpu/lines.h"
#include "cpu/runs.h"

namespace pm {

// Whole contiguous rows. A short one is over before the general walk would have found its place.
template <class R, class Source, class Finish>
PM_FN void reduce_rows(const LineTable<2>& table, const Stored<Source>* source, const Finish& finish) {
    using Simd = SimdReducer<R, Source>;
    const Axis<2> rows = table.between_lines();
    const i64 tasks = ceil_div(rows.extent, Simd::runs), step = table.in_line().strides[1];
    const i64 length = table.line_length, piece = table.piece_length;
    table.threads.for_each(tasks, [=, &finish](i64 task) {
        const Stored<Source>* starts[Simd::runs];
        typename R::State states[Simd::runs], found[Simd::runs];
        for (int run = 0; run < Simd::runs; ++run)
            starts[run] = source + interleaved_row(rows.extent, task, run) * rows.strides[0];
        for (i64 first = 0; first < length; first += piece) {
            const i64 count = smaller(piece, length - first);
            if constexpr (Simd::runs == 1)
                *found = Simd::summary(*starts + first, count, first * step, step);
            else Simd::template summaries<Simd::runs>(starts, first, count, found);
            for (int run = 0; run < Simd::runs; ++run)
                states[run] = first == 0 ? found[run] : R::merge(states[run], found[run]);
        }
        for (int run = 0; run < Simd::runs; ++run) {
            if (task + run * tasks < rows.extent) finish((task + run * tasks) * rows.strides[1], states[run]);
        }
    });
}

// The words are the target, the source, ddof, and scratch for the segments' states.
template <class R, class Source, class Target, bool Along, Step S>
void reduce(const void* fixed, const char* words) {
    using State = typename R::State;
    static_assert(sizeof(State) <= state_bytes);
    const auto& table = *(const LineTable<2>*)fixed;
    State* const partials = read_word<State*>(words, 3);

    const auto finish = [&](const Chunk<2>& bundle, auto state) PM_INLINE {
        Stored<Target>* out = read_word<Stored<Target>*>(words, 0) + bundle.at.of[1];
        const i64 length = table.line_length, stride = table.between_lines().strides[1];
        const f64 ddof = read_word<f64>(words, 2);
        for (i64 line = 0, lines = Along ? 1 : bundle.count; line < lines; ++line)
            out[line * stride] = cast<Target>(R::finish(state(line), length, ddof));
    };

    constexpr bool is_run = Along && S == Step::unit && SimdReducer<R, Source>::exists;
    if constexpr (is_run) {
        const bool is_few = table.between_lines().extent < 2 * SimdReducer<R, Source>::runs;
        if (table.segments * table.kept_rank * table.reduced_rank == 1 && !is_few) {
            const auto finish_row = [&](i64 offset, const State& state) PM_INLINE {
                finish({{{0, offset}}, 1}, [&](i64) { return state; });
            };
            return reduce_rows<R, Source>(table, read_word<Stored<Source>*>(words, 1), finish_row);
        }
    }

    table.threads.for_each(table.bundles * table.segments, [&](i64 task) {
        const i64 segment = table.segments == 1 ? 0 : task / table.bundles;
        const Chunk<2> bundle = bundle_at(table, task - segment * table.bundles);
        const i64 lines = Along ? 1 : bundle.count, first = segment * table.pieces_in_segment;
        // Short lines that stay in range are spared the wider states of those that may not.
        const bool is_short = R::may_rescale && !R::has_pivot && !Along && table.pieces_in_line == 1;
        constexpr int widest = Along ? 1 : widest_bundle;
        State states[widest];
        const auto clear = [&]() PM_INLINE {
            for (i64 line = 0; line < lines; ++line) states[line] = R::empty();
        };
        if (!is_short) clear();

        for (i64 index = first; index < smaller(first + table.pieces_in_segment, table.pieces_in_line);
             ++index) {
            const Chunk<2> piece = piece_at(table, index);
            Bundle<Source, Along, S> source(table, words, 1, 0, bundle.at);
            source.data += piece.at.of[0];
            const i64 position = piece.at.of[1], step = table.in_line().strides[1];
            if constexpr (is_run) {
                using Simd = SimdReducer<R, Source>;
                *states = R::merge(*states, Simd::summary(source.data, piece.count, position, step));
            } else {
                const auto value = [&](i64 row, i64 line) {
                    return (typename R::Value)(Source)source(row, line);
                };
                Pieces<R, Along, widest> pieces(piece.count, lines);
                if (!pieces.fold(position, step, states, value)) continue;
                if (is_short && pieces.are_in_range())
                    return finish(bundle, [&](i64 line) { return pieces.summary(line); });
                if (is_short) clear();
                pieces.merge_into(states, value);
            }
            if constexpr (Along && is_same<typename R::Value, bool> && is_same<State, u8>) {
                if (*states != R::empty()) break;  // `any` or `all` is decided.
            }
        }
        if (table.segments == 1) return finish(bundle, [&](i64 line) { return states[line]; });
        __builtin_memcpy(partials + task * table.bundle_width, states, lines * sizeof(State));
    });

    for (i64 index = 0; table.segments > 1 && index < table.bundles; ++index) {
        const Chunk<2> bundle = bundle_at(table, index);
        const State* const states = merge_segments<R>(table, partials, index, bundle.count);
        finish(bundle, [&](i64 line) { return states[line]; });
    }
}

}  // namespace pm
