// Reductions on the CPU. A task is one segment of one bundle; the split depends on the shape, not the
// threads.
#pragma once

#include "cpu_lines.h"
#include "cpu_runs.h"

namespace pm {

// Merges one piece of each line into its state. `first` and `step` give the positions of its rows.
template <class R, class Source, bool Along, Step S>
PM_FN void take_piece(const Bundle<Source, Along, S>& source, i64 rows, i64 lines, i64 first, i64 step,
                      typename R::State* states) {
    if constexpr (Along && S == Step::unit && OfRun<R, Source>::exists) {
        *states = R::merge(*states, OfRun<R, Source>::summary(source.data, rows, first, step));
    } else {
        constexpr int widest = Along ? 1 : widest_bundle;
        typename R::Pivot pivots[widest];
        typename R::Total totals[widest];
        const auto value = [&](i64 row, i64 line) { return (typename R::Value)(Source)source(row, line); };
        const auto pivot = [&](i64 line) { return R::has_pivot ? pivots[line] : typename R::Pivot(); };
        if constexpr (R::has_pivot) {
            fold_pivots<R, Along>(rows, lines, pivots, value);
            for (i64 line = 0; line < lines; ++line)
                pivots[line] = R::settle(pivots[line], rows, states[line]);
        }
        if constexpr (Along && is_search<R>) {
            // Most pieces hold no new extreme, and need no second pass.
            if (first > states->position && !R::may_improve(*states, *pivots)) return;
        }
        fold_totals<R, Along>(rows, lines, totals, [&](i64 row, i64 line) {
            return R::term(value(row, line), pivot(line), first + row * step);
        });
        for (i64 line = 0; line < lines; ++line)
            states[line] = R::merge(states[line], R::summary(pivot(line), totals[line], rows));
    }
}

// Whole contiguous rows. A short one is over before the general walk would have found its place.
template <class R, class Source, class Finish>
PM_FN void reduce_rows(const LineTable<2>& table, const Stored<Source>* source, const Finish& finish) {
    using Quick = OfRun<R, Source>;
    const Axis<2> rows = table.between_lines();
    const i64 tasks = pieces(rows.extent, Quick::runs), step = table.in_line().strides[1];
    const i64 length = table.line_length, piece = table.piece_length;
    table.threads.for_each(tasks, [=, &finish](i64 task) {
        const Stored<Source>* starts[Quick::runs];
        typename R::State states[Quick::runs], found[Quick::runs];
        for (int run = 0; run < Quick::runs; ++run)
            starts[run] = source + row_abreast(rows.extent, task, run) * rows.strides[0];
        for (i64 first = 0; first < length; first += piece) {
            const i64 count = smaller(piece, length - first);
            if constexpr (Quick::runs == 1)
                *found = Quick::summary(*starts + first, count, first * step, step);
            else Quick::template summaries<Quick::runs>(starts, first, count, found);
            for (int run = 0; run < Quick::runs; ++run)
                states[run] = first == 0 ? found[run] : R::merge(states[run], found[run]);
        }
        for (int run = 0; run < Quick::runs; ++run) {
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

    const auto finish = [&](const Stretch<2>& bundle, const State* states) {
        Stored<Target>* out = read_word<Stored<Target>*>(words, 0) + bundle.at.of[1];
        for (i64 line = 0; line < (Along ? 1 : bundle.count); ++line) {
            const auto result = R::finish(states[line], table.line_length, read_word<f64>(words, 2));
            out[line * table.between_lines().strides[1]] = cast<Target>(result);
        }
    };

    if constexpr (Along && S == Step::unit && OfRun<R, Source>::exists) {
        const bool is_few = table.between_lines().extent < 2 * OfRun<R, Source>::runs;
        if (table.segments * table.kept_rank * table.reduced_rank == 1 && !is_few) {
            const auto finish_row = [&](i64 offset, const State& state) {
                finish({{{0, offset}}, 1}, &state);
            };
            return reduce_rows<R, Source>(table, read_word<Stored<Source>*>(words, 1), finish_row);
        }
    }

    table.threads.for_each(table.bundles * table.segments, [&](i64 task) {
        const i64 segment = table.segments == 1 ? 0 : task / table.bundles;
        const Stretch<2> bundle = bundle_at(table, task - segment * table.bundles);
        const i64 lines = Along ? 1 : bundle.count, first = segment * table.pieces_in_segment;
        State states[Along ? 1 : widest_bundle];
        for (i64 line = 0; line < lines; ++line) states[line] = R::empty();

        for (i64 index = first; index < smaller(first + table.pieces_in_segment, table.pieces_in_line);
             ++index) {
            const Stretch<2> piece = piece_at(table, index);
            Bundle<Source, Along, S> source(table, words, 1, 0, bundle.at);
            source.data += piece.at.of[0];
            take_piece<R>(source, piece.count, lines, piece.at.of[1], table.in_line().strides[1], states);
            if constexpr (Along && is_same<typename R::Value, bool> && is_same<State, u8>) {
                if (*states != R::empty()) break;  // `any` or `all` is decided.
            }
        }
        if (table.segments == 1) return finish(bundle, states);
        __builtin_memcpy(partials + task * table.bundle_width, states, lines * sizeof(State));
    });

    for (i64 index = 0; table.segments > 1 && index < table.bundles; ++index) {
        const Stretch<2> bundle = bundle_at(table, index);
        finish(bundle, merge_segments<R>(table, partials, index, bundle.count));
    }
}

}  // namespace pm
