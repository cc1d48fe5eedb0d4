// Fused programs with reductions on the CPU. A task makes one pass over a bundle of lines for each reduction,
// and one to write, so only the first pass reads main memory.
#pragma once

#include "cpu/summaries.h"
#include "ops/fused.h"

namespace pm {

template <bool Value> struct Flag { static constexpr bool value = Value; };

struct NoStates {
    template <class Body> PM_FN void for_each(i64 lines, Body body) const {
        PM_VECTORISE
        for (i64 line = 0; line < lines; ++line) body(line, false);
    }
};

// The kinds of operand. Each turns its word into something that can be indexed by row and line.
template <int Slot, class T, bool Along, Step S> struct LineArray {
    template <class Table, class At>
    static PM_FN auto open(const Table& table, const char* words, const At& at) {
        return Bundle<T, Along, S>::open(table, words, Slot, Slot + 1, at.of[Slot + 1]);
    }
};

template <int Slot, class T> struct LineScalar {
    Stored<T> value;
    template <class Table, class At>
    static PM_FN LineScalar open(const Table&, const char* words, const At&) {
        return {read_word<Stored<T>>(words, Slot)};
    }
    PM_FN Stored<T> operator()(i64, i64) const { return value; }
    PM_FN void prefetch(i64, i64) const {}
};

// The words are the operands', then scratch for the segments' states. A line that `IsFlat` has one axis.
template <template <int> class Program, bool Along, int Widest, bool IsFlat, class... Operand> struct FusedLines {
    static constexpr int sides = sizeof...(Operand) + 2;
    using F = Program<Widest>;
    using Table = LineTable<sides>;
    template <int Number> using Summary = Summaries<ReducerOf<F, Number>, Along, Widest>;

    const Table& table;
    const char* words;
    Chunk<sides> bundle;
    i64 begin, end;
    F& f;  // Apart from the rest, which can then stay in registers.

    using Cached = typename F::Cached;
    static constexpr i64 cache_size = F::caching_phase < F::phases ? cache_bytes / sizeof(Cached) : 1;
    Cached unused, *const cache = cache_size > 1 ? (Cached*)table.threads.workspace() : &unused;

    PM_FN i64 lines() const { return Along ? 1 : bundle.count; }

    PM_FN Line<sides> line() const {
        return IsFlat ? Line<sides>{table.line().axes, 1, table.piece_length, 0, 1} : table.line();
    }

    // Calls `body` with a line, its state, and its operands.
    template <class Found, class Body> PM_FN void for_each_line(Found states, Body body) {
        [&](auto... operand) PM_INLINE {
            states.for_each(lines(), [&](i64 line, auto state) PM_INLINE { body(line, state, operand(0, line)...); });
        }(Operand::open(table, words, bundle.at)...);
    }

    // Calls `use(open)` for a pass over the elements. What `open` returns calls `body` with a line, an
    // element's place in the cache, whether that is filled, and its operands.
    template <int Number, class Body, class Use> PM_FN auto pass(Body body, Use use) {
        const bool all_fit = (end - begin) * lines() <= cache_size;
        const auto with_operands = [&](i64 index, auto use) PM_INLINE {
            auto at = line().at(index);
            for (int side = 0; side < sides; ++side) at.of[side] += bundle.at.of[side];
            return use(Operand::open(table, words, at)...);
        };
        const auto fetch = [&](i64 index, i64 first, i64 lines) PM_INLINE {
            with_operands(index, [&](auto... operand) PM_INLINE { (operand.prefetch(first, lines), ...); });
        };
        const auto opener = [&](auto is_cached) PM_INLINE {
            const auto open = [&](i64 index, i64 place) PM_INLINE {
                return with_operands(index, [&, start = cache + (all_fit ? place : 0)](auto... operand) PM_INLINE {
                    return [=](i64 row, i64 line) PM_INLINE {
                        auto& cached = start[cache_size > 1 ? row + line : 0];
                        return body(line, cached, decltype(is_cached)::value, operand(row, line)...);
                    };
                });
            };
            return computed<Number == F::caching_phase>(open, fetch);
        };
        if constexpr (Number > F::caching_phase) {
            if (all_fit) return use(opener(Flag<true>()));
        }
        return use(opener(Flag<false>()));
    }

    template <int Number> PM_FN auto summarise(Summary<Number>& summaries) {
        return pass<Number>(
            [this](i64 line, auto&&... values) PM_INLINE { return f.term(Phase<Number>(), line, values...); },
            [&](const auto& open) PM_INLINE {
                return summaries.of(table.threads, line(), begin, end, lines(), open, cache_bytes);
            });
    }

    template <int Number, class Found> PM_FN void finish_phase(Found states) {
        for_each_line(states, [&, length = table.line_length](i64 line, auto state, auto&&... values) PM_INLINE {
            f.finish_phase(Phase<Number>(), line, state, length, values...);
        });
    }

    template <int Number> PM_FN void run_phases() {
        Summary<Number> summaries;
        finish_phase<Number>(summarise<Number>(summaries));
        if constexpr (Number + 1 < F::phases) run_phases<Number + 1>();
    }

    PM_FN void start() {
        for_each_line(NoStates(), [&](i64 line, bool, auto&&... values) PM_INLINE { f.start(line, values...); });
    }
    PM_FN void write_lines() {
        for_each_line(NoStates(), [&](i64 line, bool, auto&&... values) PM_INLINE { f.write_lines(line, values...); });
    }

    PM_FN void write_elements() {
        if constexpr (F::writes_elements) {
            const auto write = [this](i64 line, auto&&... values)
                                   PM_INLINE { f.write_elements(line, values...); };
            pass<F::phases>(write, [&](const auto& open) PM_INLINE {
                auto walk = line();
                const i64 piece = Along ? walk.piece_length : 1;
                for (i64 first = begin, place = 0; first < end; first += piece) {
                    const auto write_run = [&](i64 index, i64 count) PM_INLINE {
                        for_each_element<Along>(count, lines(), open(index, place));
                        place += count * lines();
                    };
                    if constexpr (Along) walk.for_each_run(first, smaller(first + piece, end), write_run);
                    else write_run(first, 1);
                }
            });
        }
    }

    PM_FN FusedLines(const Table& table, const char* words, i64 index, i64 segment, F& f)
        : table(table),
          words(words),
          bundle(bundle_at(table, index)),
          begin(segment * table.segment_length),
          end(table.end_of(segment)),
          f(f) {
        start();
    }

    static void whole(const void* fixed, const char* words) {
        const auto& table = *(const Table*)fixed;
        table.threads.for_each(table.bundles, [&](i64 task) {
            F f;
            FusedLines job(table, words, task, 0, f);
            job.template run_phases<0>();
            job.write_elements();
            job.write_lines();
        });
    }

    // One reduction, on which no element's output depends.
    static void cut(const void* fixed, const char* words) {
        using R = ReducerOf<F, 0>;
        const auto& table = *(const Table*)fixed;
        void* const scratch = read_word<void*>(words, sizeof...(Operand));
        table.threads.for_each(table.bundles * table.segments, [&](i64 task) {
            const i64 segment = task / table.bundles;
            F f;
            FusedLines job(table, words, task % table.bundles, segment, f);
            Summary<0> summaries;
            auto partials = partials_of<typename R::State>(table, scratch, job.bundle, segment);
            job.template summarise<0>(summaries).copy_to(partials.data, partials.stride, job.lines());
            job.write_elements();
        });
        const Table& results = table.results();
        results.threads.for_each(results.bundles, [&](i64 task) {
            F f;
            FusedLines job(results, words, task, 0, f);
            job.template finish_phase<0>(merge_segments<R>(results, scratch, job.bundle));
            job.write_lines();
        });
    }
};

}  // namespace pm
