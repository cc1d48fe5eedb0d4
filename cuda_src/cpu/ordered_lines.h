// Ordered products with vectors on the CPU, where a lane has one result, or one run of it.
#pragma once

#include "cpu/ordered_task.h"

namespace pm {

// One factor's part in a run for each lane of two registers. A multiply-add waits for the one before, so they take
// turns. The strides lead to the second register's lines, to the next line, and to the next step.
template <class T> struct LaneRuns {
    const T* first;
    i64 turn, line, step;
};

// One row of results. `Shared` means that they all have the same left factor, as in a vector times a matrix.
template <class T, bool Shared> struct ProductLines {
    using V = Register<T>;
    using Lines = LinesInLanes<T>;
    using Runs = LaneRuns<T>;
    static constexpr int lanes = lanes_of<T>, side = in_piece<T>, in_cache_line = cache_line / sizeof(T);

    // Many short streams defeat the processor's prefetcher. If they lie end to end, the next ones follow.
    static PM_FN void fetch_next(const T* left, const T* right, i64 step) {
        for (int more = 0; more < 2 * lanes * side; more += in_cache_line) {
            const i64 ahead = step * 2 * lanes + more;
            __builtin_prefetch(left + ahead, 0, 2), __builtin_prefetch(right + ahead, 0, 2);
        }
    }

    // The registers have `count` and `later_count` lanes in use, or all if those are more.
    static __attribute__((noinline)) void sum_runs(V (&values)[2], i64 count, i64 later_count, i64 steps,
                                                   const Runs& of_left, const Runs& of_right) {
        Runs left = of_left, right = of_right;
        RunSums<T> sums[2];
        Lines lefts[2], rights[2];
        const auto take_turns = [&](auto take) PM_INLINE {
            take(0);
            if (later_count > 0) take(1);
        };
        for (int turn = 0; turn < 2; ++turn) {
            if (!Shared) lefts[turn].point(left.first + turn * left.turn, left.line, 0, turn ? later_count : count);
            rights[turn].point(right.first + turn * right.turn, right.line, 0, turn ? later_count : count);
        }
        const auto shared = [&](int turn, i64 offset) PM_INLINE { return left.first + turn * left.turn + offset; };
        i64 step = 0;
        for (; right.step == 1 && left.step == 1 && step + side <= steps; step += side) {
            if (!Shared && right.line == steps) fetch_next(left.first, right.first, steps + step);
            take_turns([&](int turn) PM_INLINE {
                V a[side], b[side];
                if (!Shared) lefts[turn].transposed(step, a);
                rights[turn].transposed(step, b);
                for (int within = 0; within < side; ++within) {
                    if (Shared) sums[turn].add(shared(turn, step + within), b[within]);
                    else sums[turn].add(a[within], b[within]);
                }
            });
        }
        // Lines side by side need no gathering, while a whole register ends before the run's last step.
        for (; Shared && right.line == 1 && (steps - 1 - step) * right.step >= lanes; ++step) {
            take_turns([&](int turn) PM_INLINE {
                sums[turn].add(shared(turn, step * left.step), load_register(rights[turn].lines[0] + step * right.step));
            });
        }
        for (; step < steps; ++step) {
            take_turns([&](int turn) PM_INLINE {
                const V b = rights[turn].gathered(step * right.step);
                if (Shared) sums[turn].add(shared(turn, step * left.step), b);
                else sums[turn].add(lefts[turn].gathered(step * left.step), b);
            });
        }
        values[0] = sums[0].value(), values[1] = sums[1].value();
    }

    // The same for whole runs that lie end to end, one for each lane of both registers.
    static PM_FN void sum_following_runs(V (&values)[2], const T* left, const T* right) {
        constexpr int turn = lanes * terms_in_run;
        const auto add_piece = [&](RunSums<T>& sums, i64 at) PM_INLINE {
            V a[side], b[side];
            const T *const lefts = opaque(left + at), *const rights = opaque(right + at);
            load_transposed<T>(a, [=](int lane) PM_INLINE { return lefts + lane * terms_in_run; });
            load_transposed<T>(b, [=](int lane) PM_INLINE { return rights + lane * terms_in_run; });
            for (int within = 0; within < side; ++within) sums.add(a[within], b[within]);
        };
        RunSums<T> early, late;
        // The runs compete for a few places in the cache, unless one register lags.
        for (i64 at = 0; at < terms_in_run + in_cache_line; at = opaque(at + side)) {
            fetch_next(left, right, terms_in_run + at);
            if (at < terms_in_run) add_piece(early, at);
            if (at >= in_cache_line) add_piece(late, turn + at - in_cache_line);
        }
        values[0] = early.value(), values[1] = late.value();
    }

    // Dense lines come in groups, so that their addresses fit in registers. Among fewer lines than a register has
    // lanes, the last groups overlap.
    static constexpr int group = lanes < 4 ? lanes : 4, groups = lanes / group;
    static PM_FN i64 leader(int number, i64 count) { return number ? smaller(number * group, count - group) : 0; }

    // Adds a piece of each of `count` lines, which lie in sequence and `line` apart.
    static PM_FN void add_dense_piece(RunSums<T>& sums, const T* factors, const T* first, i64 line, i64 count = lanes) {
        const i64 bytes = line * sizeof(T), apart[] = {0, bytes, 2 * bytes, opaque(3 * bytes)};
        const char* starts[groups];
        for (int at = 0; at < groups; ++at) starts[at] = opaque((const char*)first + leader(at, count) * bytes);
        V b[side];
        const auto of_lane = [&](int lane) PM_INLINE { return (const T*)(starts[lane / group] + apart[lane % group]); };
        load_transposed<T>(b, of_lane);
        for (int at = 0; at < side; ++at) sums.add(factors + at, b[at]);
    }

    // As `sum_runs`, for a shared factor, whole pieces and at least a group in each register. This is the common case.
    // Both are full unless it `PairsRuns` of the same lines. Knowing that keeps the addresses out of memory.
    template <bool PairsRuns>
    static __attribute__((noinline)) void sum_dense_runs(V (&values)[2], i64 count, i64 steps, const Runs& left,
                                                         const Runs& right) {
        if (!PairsRuns) count = lanes;
        RunSums<T> early, late;
        for (i64 step = 0; step < steps; step = opaque(step + side)) {
            // The processor cannot follow two runs of one line at once. The lines take turns to fetch the next two.
            for (int at = 0; PairsRuns && at < groups; ++at) {
                const T* const line = right.first + (leader(at, count) + step / side % group) * right.line;
                Run<const T, Step::unit>{line}.prefetch(2 * (steps + (step & -in_cache_line)), 2 * in_cache_line);
            }
            add_dense_piece(early, left.first + step, right.first + step, right.line, count);
            add_dense_piece(late, left.first + left.turn + step, right.first + right.turn + step, right.line, count);
        }
        values[0] = early.value(), values[1] = late.value();
        for (int at = 1; count < lanes && at < groups; ++at) {
            for (V& value : values)
                __builtin_memmove((T*)&value + leader(at, count), (T*)&value + at * group, group * sizeof(T));
        }
    }

    // The last results of a dense matrix, from `first` on, in three registers that may overlap. They take no longer
    // than two, since each multiply-add waits for the one before.
    static __attribute__((noinline)) void last_dense(const ProductTask<T>& task, i64 first, i64 line, T* totals) {
        const i64 starts[] = {first, smaller(first + lanes, task.columns - lanes), task.columns - lanes};
        V sums[3] = {};
        for (i64 step = 0; step < task.terms;) {
            RunSums<T> early, middle, late;  // GCC would keep an array of them in memory.
            const auto each = [&](auto take) PM_INLINE { take(early, 0), take(middle, 1), take(late, 2); };
            const i64 end = smaller(step + terms_in_run, task.terms);
            for (; step + side <= end; step += side) {
                each([&](RunSums<T>& run, int at) PM_INLINE {
                    add_dense_piece(run, task.left + step, task.right + starts[at] * line + step, line);
                });
            }
            for (; step < end; step = opaque(step + 1)) {
                each([&](RunSums<T>& run, int at) PM_INLINE {
                    Lines some;
                    some.point(task.right + starts[at] * line, line, 0, lanes);
                    run.add(task.left + step, some.gathered(step));
                });
            }
            each([&](RunSums<T>& run, int at) PM_INLINE { sums[at] += run.value(); });
        }
        for (int at = 0; at < 3; ++at) store(totals + starts[at], sums[at]);
    }

    // A lane for each result. The second register takes more results, or if there are none, the next run.
    static PM_FN void along(const OrderedTable& table, const ProductTask<T>& task, T* totals) {
        const bool pairs_runs = task.columns <= lanes;
        const bool is_dense = Shared && table.left_step == 1 && table.right_step == 1;
        // Lines that lie half pages apart compete for a few places in the cache. The second register then keeps one
        // run behind, and begins with the last whole one.
        const bool collide = !pairs_runs && table.columns.strides[2] * sizeof(T) % 2048 == 0;
        const i64 last = collide ? (task.terms / terms_in_run - 1) * terms_in_run : 0;
        for (i64 first = 0; first < task.columns; first += pairs_runs ? lanes : 2 * lanes) {
            const i64 count = task.columns - first;
            if (is_dense && !collide && count > lanes && count <= 3 * lanes && count != 2 * lanes)
                return last_dense(task, first, table.columns.strides[2], totals);
            V sums[2] = {}, values[2], early = {};
            for (i64 begin = 0; begin < task.terms;) {
                const i64 steps = smaller(terms_in_run, task.terms - begin);
                const bool has_pair = pairs_runs && task.terms - begin >= 2 * steps;
                const i64 shift = pairs_runs ? steps : begin > last ? 0 : begin == 0 ? last : -terms_in_run;
                const auto runs = [&](const T* factor, i64 line, i64 step) PM_INLINE {
                    const i64 turn = shift * step + (pairs_runs ? 0 : lanes * line);
                    return Runs{factor + first * line + begin * step, turn, line, step};
                };
                const Runs left = runs(task.left, table.columns.strides[1], table.left_step);
                const Runs right = runs(task.right, table.columns.strides[2], table.right_step);
                const i64 later_count = pairs_runs ? has_pair * count : count - lanes;
                const bool are_alike = later_count >= (pairs_runs ? group : lanes);
                if (!is_dense || !are_alike || steps % side) sum_runs(values, count, later_count, steps, left, right);
                else if (pairs_runs) sum_dense_runs<true>(values, count, steps, left, right);
                else sum_dense_runs<false>(values, count, steps, left, right);
                sums[0] += values[0];
                if (last > 0 && begin == 0) early = values[1];
                else sums[!pairs_runs] += values[1];
                if (last > 0 && begin == last) sums[1] += early;
                begin += has_pair ? 2 * steps : steps;
            }
            __builtin_memcpy(totals + first, sums, sizeof sums);
        }
    }

    // A lane for each run, where there are too few results to fill a register.
    static __attribute__((noinline)) void by_runs(const OrderedTable& table, const ProductTask<T>& task, T* totals) {
        const i64 left_step = table.left_step, right_step = table.right_step;
        for (i64 column = 0; column < task.columns; ++column) totals[column] = T(0);
        for (i64 begin = 0; begin < task.terms;) {
            const i64 steps = smaller(terms_in_run, task.terms - begin);
            const i64 count = smaller(2 * lanes, (task.terms - begin) / steps);
            for (i64 column = 0; column < task.columns; ++column) {
                const T* const left = task.left + column * table.columns.strides[1] + begin * left_step;
                const T* const right = task.right + column * table.columns.strides[2] + begin * right_step;
                const auto runs = [](const T* first, i64 step) PM_INLINE {
                    return Runs{first, lanes * terms_in_run * step, terms_in_run * step, step};
                };
                V values[2];
                if (count == 2 * lanes && left_step == 1 && right_step == 1) sum_following_runs(values, left, right);
                else sum_runs(values, count, count - lanes, steps, runs(left, left_step), runs(right, right_step));
                for (i64 run = 0; run < count; ++run) totals[column] += load<T>((const T*)values + run);
            }
            begin += count * steps;
        }
    }

    // A lane for each result, where their factors lie side by side. The last register overlaps the one before. The
    // last pass takes in what is left, since a few rows by themselves are read slowly.
    static PM_FN void across(const OrderedTable& table, const ProductTask<T>& task, T* totals, V* room) {
        constexpr int streams = 8, most_streams = 12;
        const i64 count = ceil_div(task.columns, lanes), last = task.columns - lanes;
        const i64 left_step = table.left_step, right_step = table.right_step, terms = task.terms;
        V* const kept = room + count;
        RunSums<T>* const sums = (RunSums<T>*)(kept + count);
        for (i64 first = 0, taken; first < terms; first += taken) {
            const T *left = task.left + first * left_step, *right = task.right + first * right_step;
            const i64 rest = smaller(terms - first, terms_in_run - first % terms_in_run);
            taken = rest <= most_streams ? rest : streams;
            const bool ends = first + taken == terms, ends_run = taken == rest;
            const auto add_steps = [&](int steps, bool is_inside_run) PM_INLINE {
                T factors[most_streams];
                for (int step = 0; Shared && step < steps; ++step) factors[step] = left[step * left_step];
                for (i64 at = 0; at < count; at += 2) {  // Two registers share the counting of the steps.
                    const i64 next = smaller(at + 1, count - 1);
                    const bool goes_on = is_inside_run || first % terms_in_run;
                    RunSums<T> early = goes_on ? sums[at] : RunSums<T>(), late = goes_on ? sums[next] : RunSums<T>();
                    const i64 column = smaller(at * lanes, last), later = smaller(next * lanes, last);
                    const T* row = right;
                    _Pragma("GCC unroll 12")
                    for (int step = 0; step < steps; ++step, row = opaque(row + right_step)) {
                        const auto add = [&](RunSums<T>& sum, i64 column) PM_INLINE {
                            if (Shared) sum.add(factors + step, load_register(row + column));
                            else sum.add(load_register(left + step * left_step + column), load_register(row + column));
                        };
                        add(early, column), add(late, later);
                    }
                    if (is_inside_run || !ends_run) {
                        sums[at] = early, sums[next] = late;
                        continue;
                    }
                    const V total = (first < terms_in_run ? V() : kept[at]) + early.value();
                    const V later_total = (first < terms_in_run ? V() : kept[next]) + late.value();
                    store(ends ? totals + column : (T*)(kept + at), total);
                    store(ends ? totals + later : (T*)(kept + next), later_total);
                }
            };
            if (first % terms_in_run && !ends_run) add_steps(streams, true);
            else add_steps((int)taken, false);
        }
    }

    static __attribute__((noinline)) void multiply(const OrderedTable& table, const ProductTask<T>& task) {
        static_assert(4 * widest_line_bytes <= workspace_bytes);
        T* const totals = (T*)table.threads.workspace();
        const bool lie_together = table.columns.strides[2] == 1 && (Shared || table.columns.strides[1] == 1);
        const bool has_few_results = task.columns == 1 || (!lie_together && task.columns < smaller(lanes / 2, task.terms / terms_in_run));
        // A store that has to wait for memory would hold up all those of the next task.
        __builtin_prefetch(task.target, 1), __builtin_prefetch(task.target + (task.columns - 1) * task.target_column, 1);
        if (lie_together && task.columns >= lanes) {
            const bool is_direct = task.target_column == 1 && task.alpha == T(1) && task.beta == T(0);
            across(table, task, is_direct ? task.target : totals, (V*)totals);
            if (is_direct) return;
        } else if (!has_few_results) {
            along(table, task, totals);
        } else {
            ProductLines<T, false>::by_runs(table, task, totals);
        }
        task.deliver(0, 1, totals, 0);
    }
};

}  // namespace pm
