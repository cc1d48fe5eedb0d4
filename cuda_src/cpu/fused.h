// Fused programs with reductions on the CPU. A task makes one pass over a bundle of lines for each reduction,
// and one to write, so only the first pass reads main memory.
#pragma once

#include "cpu/lines.h"
#include "ops/fused.h"

namespace pm {

template <bool Value> struct Flag { static constexpr bool value = Value; };

// The kinds of operand. Each turns its word into something that can be indexed by row and line.
template <int Slot, class T, bool Along, Step S> struct LineArray {
    template <class Table, class At>
    static PM_FN auto open(const Table& table, const char* words, const At& at) {
        return Bundle<T, Along, S>(table, words, Slot, Slot + 1, at);
    }
};

template <int Slot, class T> struct LineScalar {
    Stored<T> value;
    template <class Table, class At>
    static PM_FN LineScalar open(const Table&, const char* words, const At&) {
        return {read_word<Stored<T>>(words, Slot)};
    }
    PM_FN Stored<T> operator()(i64, i64) const { return value; }
};

// The words are the operands', then scratch for the segments' states. Side 0 of the table only orders its
// axes.
template <template <int> class Program, bool Along, class... Operand> struct FusedLines {
    static constexpr int sides = sizeof...(Operand) + 1, widest = Along ? 1 : widest_fused_bundle;
    using F = Program<widest>;
    using Table = LineTable<sides>;

    const Table& table;
    const char* words;
    Chunk<sides> bundle;
    i64 first_piece, end_piece;
    F f;

    // One piece of a bundle always fits; pmat/backends/_numpy/lines.py keeps to that.
    using Cached = typename F::Cached;
    static constexpr i64 cache_size = F::caching_phase < F::phases ? workspace_bytes / sizeof(Cached) : 1;
    Cached unused, *const cache = cache_size > 1 ? (Cached*)table.threads.workspace() : &unused;

    PM_FN i64 lines() const { return Along ? 1 : bundle.count; }

    template <class Body> PM_FN void for_each_line(Body body) {
        [&](const auto... operand) {
            PM_VECTORISE
            for (i64 line = 0; line < lines(); ++line) body(line, operand(0, line)...);
        }(Operand::open(table, words, bundle.at)...);
    }

    // The body takes the number of rows, the place of each element's cached value, whether that is filled,
    // and the operands.
    template <int Number, class Body> PM_FN void for_each_piece(Body body) {
        const bool all_fit = table.line_length * lines() <= cache_size;
        i64 filled = 0;
        for (i64 index = first_piece; index < end_piece; ++index) {
            Chunk<sides> piece = piece_at(table, index);
            for (int side = 0; side < sides; ++side) piece.at.of[side] += bundle.at.of[side];
            const auto place =
                [start = cache + filled, width = lines()](i64 row, i64 line)
                    PM_INLINE -> auto& { return start[cache_size > 1 ? row * width + line : 0]; };
            if (Number > F::caching_phase && all_fit)
                body(piece.count, place, Flag<(Number > F::caching_phase)>(),
                     Operand::open(table, words, piece.at)...);
            else body(piece.count, place, Flag<false>(), Operand::open(table, words, piece.at)...);
            if (all_fit) filled += piece.count * lines();
        }
    }

    template <int Number, class R = ReducerOf<F, Number>> PM_FN void summarise(typename R::State* states) {
        for (i64 line = 0; line < lines(); ++line) states[line] = R::empty();
        for_each_piece<Number>([&](i64 rows, auto place, auto is_cached, const auto... operand) PM_INLINE {
            const auto value = [&](i64 row, i64 line) PM_INLINE {
                return (typename R::Value)f.term(Phase<Number>(), line, place(row, line), is_cached.value,
                                                 operand(row, line)...);
            };
            Pieces<R, Along, widest> pieces(rows, lines());
            pieces.fold(0, 0, states, value);
            pieces.merge_into(states, value);
        });
    }

    template <int Number, class R = ReducerOf<F, Number>>
    PM_FN void finish_phase(const typename R::State* states) {
        for_each_line([&](i64 line, auto&&... values) PM_INLINE {
            f.finish_phase(Phase<Number>(), line, states[line], table.line_length, values...);
        });
    }

    template <int Number> PM_FN void run_phases() {
        typename ReducerOf<F, Number>::State states[widest];
        summarise<Number>(states);
        finish_phase<Number>(states);
        if constexpr (Number + 1 < F::phases) run_phases<Number + 1>();
    }

    PM_FN void start() {
        for_each_line([&](i64 line, auto&&... values) PM_INLINE { f.start(line, values...); });
    }
    PM_FN void write_lines() {
        for_each_line([&](i64 line, auto&&... values) PM_INLINE { f.write_lines(line, values...); });
    }

    PM_FN void write_elements() {
        if constexpr (F::writes_elements) {
            for_each_piece<F::phases>([&](i64 rows, auto place, auto is_cached,
                                          const auto... operand) PM_INLINE {
                for_each_element<Along>(rows, lines(), [&](i64 row, i64 line) PM_INLINE {
                    f.write_elements(line, place(row, line), is_cached.value, operand(row, line)...);
                });
            });
        }
    }

    PM_FN FusedLines(const Table& table, const char* words, i64 index, i64 segment)
        : table(table),
          words(words),
          bundle(bundle_at(table, index)),
          first_piece(segment * table.pieces_in_segment),
          end_piece(smaller(first_piece + table.pieces_in_segment, table.pieces_in_line)) {
        start();
    }

    static void whole(const void* fixed, const char* words) {
        const auto& table = *(const Table*)fixed;
        table.threads.for_each(table.bundles, [&](i64 task) {
            FusedLines job(table, words, task, 0);
            job.template run_phases<0>();
            job.write_elements();
            job.write_lines();
        });
    }

    // One reduction, on which no element's output depends.
    static void cut(const void* fixed, const char* words) {
        using R = ReducerOf<F, 0>;
        const auto& table = *(const Table*)fixed;
        auto* const partials = read_word<typename R::State*>(words, sizeof...(Operand));
        table.threads.for_each(table.bundles * table.segments, [&](i64 task) {
            FusedLines job(table, words, task % table.bundles, task / table.bundles);
            job.template summarise<0>(partials + task * table.bundle_width);
            job.write_elements();
        });
        for (i64 index = 0; index < table.bundles; ++index) {
            FusedLines job(table, words, index, 0);
            job.template finish_phase<0>(merge_segments<R>(table, partials, index, job.lines()));
            job.write_lines();
        }
    }
};

}  // namespace pm
