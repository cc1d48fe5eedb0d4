// Running totals on the CPU. A task is one bundle of whole lines.
#pragma once

#include "cpu/summaries.h"

namespace pm {

// The totals so far of each line of a bundle: within its run, and of what came before that within its block,
// its stretch and the whole line. A reducer that is exact needs only the first.
template <class R, int Widest> struct RunningTotals {
    static constexpr int levels = R::rounds ? 4 : 1;
    // The padding keeps the levels in different sets of the cache.
    typename R::Total of[levels][Widest > 1 ? Widest + 16 : 1];

    PM_FN void clear(int level, i64 lines) {
        for (i64 line = 0; line < lines; ++line) of[level][line] = R::no_total();
    }
    PM_FN void carry(int level, i64 lines) {
        for (i64 line = 0; line < lines; ++line)
            of[level + 1][line] = R::join(of[level + 1][line], of[level][line]);
        clear(level, lines);
    }

    // Emits the runs from `row` on, while `may_take(first, count)` allows. Returns the first row that it did
    // not. Only the first `Live` levels count. If it `Unrolls`, a whole run stays in registers.
    template <class Target, int Live, bool Unrolls, class Out, class Values, class MayTake>
    PM_FN i64 emit(i64 row, i64 rows, i64 lines, const Out& out, const Values& value, MayTake may_take) {
        const auto result = [&](i64 line, typename R::Total total) PM_INLINE {
            for (int level = 1; level < Live; ++level) total = R::join(of[level][line], total);
            return cast<Target>(R::finish(total, 0, 0));
        };
        for (i64 count; row < rows; row += count) {
            count = R::rounds ? smaller(run_length, rows - row) : rows;
            if (Unrolls && count == run_length) {
                if (!may_take(row, run_length)) break;
                PM_VECTORISE
                for (i64 line = 0; line < lines; ++line) {
                    typename R::Total totals[run_length];
                    for (int at = 0; at < run_length; ++at) {
                        const auto term = R::term(value(row + at, line), {}, 0);
                        totals[at] = at == 0 ? term : R::join(totals[at - 1], term);
                    }
                    Target results[run_length];
                    for (int at = 0; at < run_length; ++at) results[at] = result(line, totals[at]);
                    for (int at = 0; at < run_length; ++at) out(row + at, line) = results[at];
                    of[R::rounds][line] = R::join(of[R::rounds][line], totals[run_length - 1]);
                }
            } else {
                for (i64 at = row; at < row + count; ++at)
                    if (!may_take(at, 1)) return row;
                for (i64 at = row; at < row + count; ++at) {
                    PM_VECTORISE
                    for (i64 line = 0; line < lines; ++line) {
                        of[0][line] = R::join(of[0][line], R::term(value(at, line), {}, 0));
                        out(at, line) = result(line, of[0][line]);
                    }
                }
                if (R::rounds && count == run_length) carry(0, lines);
            }
            if (R::rounds && (row + count) % block_length == 0) carry(1, lines);
            if (R::rounds && (row + count) % stretch_length == 0) carry(2, lines);
        }
        return row;
    }
};

// In the fewest instructions, for a test of range: the square of any value that is not ordinary overflows.
PM_FN f64 plus_square(f64 total, f64 x) {
#ifdef __FMA__
    return fma(x, x, total);
#else
    return total + x * x;
#endif
}

template <class R, class Target, int Widest, class Out, class Values>
PM_FN void scan_running(const Threads& threads, i64 rows, i64 lines, const Out& out, const Values& value) {
    using Value = typename R::Value;
    // Sums in f64 are plain ones until they meet a large value.
    constexpr bool starts_plain = is_same<R, RunningSum<Value>> && is_same<Real<Value>, f64>;
    using First = RunningTotals<Choose<starts_plain, PlainRunningSum<Value>, R>, Widest>;
    struct Both { First first; RunningTotals<R, Widest> second; };
    Choose<Widest == 1, Both, bool> own;
    auto& [first, second] = *(Both*)(Widest == 1 ? &own : threads.workspace());

    const auto are_ordinary = [&](i64 row, i64 count) PM_INLINE {
        i64 outside = 0;
        if constexpr (starts_plain) {
            for (i64 line = 0; line < lines; ++line) {
                f64 squares = 0;
                for (int at = 0; at < count; ++at) {
                    const Value x = value(row + at, line);
                    squares = plus_square(squares, real(x));
                    if (is_complex<Value>) squares = plus_square(squares, imag(x));
                }
                outside |= !(squares < infinity<f64>());
            }
        }
        return __builtin_expect(outside == 0, true);
    };
    // Nothing comes before the first block.
    const bool is_short = R::rounds && Widest > 1 && rows <= block_length;
    const int live = is_short ? 2 : First::levels;
    for (int level = 0; level < live; ++level) first.clear(level, lines);
    const i64 row =
        is_short
            ? first.template emit<Target, 1 + R::rounds, R::rounds>(0, rows, lines, out, value, are_ordinary)
            : first.template emit<Target, First::levels, R::rounds>(0, rows, lines, out, value, are_ordinary);
    if constexpr (starts_plain) {
        for (int level = 0; row < rows && level < First::levels; ++level) {
            for (i64 line = 0; line < lines; ++line)
                second.of[level][line] =
                    Sum<Value>::summary({}, level < live ? first.of[level][line] : Value(0), 0);
        }
        second.template emit<Target, First::levels, false>(row, rows, lines, out, value,
                                                           [](i64, i64) { return true; });
    }
}

// The words are the target and the source.
template <class R, class Source, class Target, bool Along, Step S>
void scan(const void* fixed, const char* words) {
    static_assert(R::is_running);
    using Value = typename R::Value;
    constexpr int widest = Along ? 1 : widest_bundle;
    const auto& table = *(const LineTable<3>*)fixed;

    table.threads.for_each(table.bundles, [&](i64 task) {
        Chunk<3> bundle = bundle_at(table, task);
        const i64 rows = table.line_length, lines = Along ? 1 : bundle.count;
        auto out = Bundle<Target, Along, S>::open(table, words, 0, 1, bundle.at.of[1]);
        auto source = Bundle<Source, Along, S>::open(table, words, 1, 0, bundle.at.of[0]);
        auto value = [=](i64 row, i64 line) PM_INLINE { return (Value)(Source)source(row, line); };
        scan_running<R, Target, widest>(table.threads, rows, lines, out, value);
    });
}

}  // namespace pm
