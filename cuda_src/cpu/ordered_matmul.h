// Products in the order of ops/products.h. A lane of a register always holds one run's sum, so the order holds at
// any width. Tiles serve matrices, and lines serve vectors and the smallest matrices.
#pragma once

#include "cpu/registers.h"
#include "ops/products.h"

namespace pm {

constexpr int widest_tile_bytes = 1024;  // A run of the right factor then stays in the second cache.
constexpr int widest_line_bytes = 16384;
constexpr int left_panel_bytes = 131072;

struct OrderedTable {
    Threads threads;
    i64 by_tiles, left_word, right_word;
    i64 inner, left_step, right_step;
    Axis<3> rows, columns;  // With the target's stride and each factor's. Only in lines has the left a column stride.
    i64 rows_in_task, columns_in_task;
    i64 span;  // Terms in a task: a run or a section. If there are more, each part's result goes to the scratch.
    i64 room_bytes, matrices, stack_rank;
    Axis<3> stack[];
};

// For complex numbers, the sums with the left factor's real part, and those with its imaginary part.
template <class T> struct RunSums {
    using V = Register<T>;
    V of[parts_in<T>];

    // GCC would clear an array in halves, and reading them back whole stalls.
    PM_FN RunSums() { of[0] = of[parts_in<T> - 1] = V(); }

    PM_FN void add(const T* left, V right) {
        for (int part = 0; part < parts_in<T>; ++part)
            of[part] = fused_multiply_add(((const Real<T>*)left)[part] - V(), right, of[part]);
    }

    PM_FN void add(V left, V right) {
        of[0] = fused_multiply_add(shuffled<Part<0>>(left, left), right, of[0]);
        if constexpr (is_complex<T>) of[1] = fused_multiply_add(shuffled<Part<1>>(left, left), right, of[1]);
    }

    PM_FN V value() const {
        if constexpr (is_complex<T>) return of[0] + shuffled<TimesI>(-of[1], of[1]);
        else return of[0];
    }

private:
    template <int Which> struct Part {
        static constexpr int from(int place, int) { return place - place % parts_in<T> + Which; }
    };
    struct TimesI {
        static constexpr int from(int place, int count) { return place % 2 ? count + place - 1 : place + 1; }
    };
};

// Some rows and columns of one result, over some of the terms.
template <class T> struct ProductTask {
    i64 rows, columns, terms;
    const T *left, *right;
    T* target;
    i64 target_row, target_column;
    T alpha, beta;

    __attribute__((noinline)) void deliver(i64 first, i64 count, const T* totals, i64 pitch) const {
        const T a = alpha, b = beta;
        const i64 width = columns, stride = target_column;
        const auto each = [&](auto value) PM_INLINE {
            for (T* row = target + first * target_row; count; --count, row += target_row, totals += pitch) {
                if (stride == 1) {
                    PM_VECTORISE
                    for (i64 at = 0; at < width; ++at) row[at] = value(totals[at], row[at]);
                } else {
                    for (i64 at = 0; at < width; ++at) row[at * stride] = value(totals[at], row[at * stride]);
                }
            }
        };
        if (a == T(1) && b == T(0)) each([](T total, const T&) PM_INLINE { return total; });
        else each([=](T total, const T& old) PM_INLINE { return scaled_product(total, a, b, old); });
    }
};

// Copies lines into slivers of `width`, in which the lines' elements of one step lie together.
template <class T>
__attribute__((noinline)) void pack_slivers(Register<T>* to, int width, const T* from, i64 lines, i64 line_stride,
                                            i64 steps, i64 step_stride) {
    using Lines = LinesInLanes<T>;
    const i64 across = ceil_div(width, lanes_of<T>), reach = across * lanes_of<T>;
    const i64 whole = line_stride == 1 && lines >= reach ? (lines - reach) / width + 1 : 0;
    for (i64 step = 0; whole && step < steps; ++step) {
        const T* const line = from + step * step_stride;
        Run<const T, Step::unit>{line + 8 * step_stride}.prefetch(0, whole * width);
        for (i64 sliver = 0; sliver < whole; ++sliver) {
            for (i64 at = 0; at < across; ++at)
                to[(sliver * steps + step) * across + at] = load_register(line + sliver * width + at * lanes_of<T>);
        }
    }
    for (i64 sliver = whole; sliver * width < lines; ++sliver) {
        for (i64 at = 0; at < across; ++at) {
            Register<T>* next = to + sliver * steps * across + at;
            Lines source;
            source.point(from, line_stride, sliver * width + at * lanes_of<T>, smaller(lines, (sliver + 1) * width));
            i64 step = 0;
            for (; step_stride == 1 && step + Lines::side <= steps; step += Lines::side) {
                Register<T> square[Lines::side];
                source.transposed(step, square);
                for (int within = 0; within < Lines::side; ++within, next += across) *next = square[within];
            }
            for (; step < steps; ++step, next += across) *next = source.gathered(step * step_stride);
        }
    }
}

template <class T> struct Tiles {
    using V = Register<T>;
    static constexpr int lanes = lanes_of<T>, height = 6 / parts_in<T>, across = register_count / 8;
    static constexpr int width = across * lanes, left_across = (height + lanes - 1) / lanes;
    static constexpr int slivers_in_panel = sizeof(T) == 4 ? 8 : 4;
    static_assert(slivers_in_panel * left_across * terms_in_run * sizeof(V) <= left_panel_bytes);

    // Out of line, since the sums and the factors take all the registers there are.
    static __attribute__((noinline)) void add_run(V* totals, i64 pitch, const V* left, const V* right, i64 steps,
                                                  bool is_first) {
        RunSums<T> sums[height][across];
        for (int row = 0; row < height; ++row) __builtin_prefetch(totals + row * pitch);
        do {
#pragma GCC unroll 6
            for (int row = 0; row < height; ++row) {
#pragma GCC unroll 4
                for (int at = 0; at < across; ++at) sums[row][at].add((const T*)left + row, right[at]);
            }
            left += left_across, right += across;
        } while (--steps);
#pragma GCC unroll 6
        for (int row = 0; row < height; ++row) {
#pragma GCC unroll 4
            for (int at = 0; at < across; ++at) {
                V& total = totals[row * pitch + at];
                total = (is_first ? V() : total) + sums[row][at].value();
            }
        }
    }

    // The room holds a panel of the left factor, a run of the right, and the totals.
    static __attribute__((noinline)) void multiply(const OrderedTable& table, const ProductTask<T>& task, V* room) {
        const i64 pitch = ceil_div(task.columns, width) * across, left_row = table.rows.strides[1];
        V* const right = room + left_panel_bytes / sizeof(V);
        V* const kept = right + smaller(task.terms, terms_in_run) * pitch;
        for (i64 begin = 0; begin < task.terms; begin += terms_in_run) {
            const i64 steps = smaller(terms_in_run, task.terms - begin);
            pack_slivers(right, width, task.right + begin * table.right_step, task.columns, table.columns.strides[2],
                         steps, table.right_step);
            for (i64 row = 0; row < task.rows; row += height) {
                const i64 sliver = row / height % slivers_in_panel;
                if (sliver == 0) {
                    pack_slivers(room, height, task.left + row * left_row + begin * table.left_step,
                                 smaller(slivers_in_panel * height, task.rows - row), left_row, steps, table.left_step);
                }
                V* const totals = task.terms > terms_in_run ? kept + row * pitch : kept;
                for (i64 at = 0; at < pitch; at += across)
                    add_run(totals + at, pitch, room + sliver * steps * left_across, right + at * steps, steps, !begin);
                if (begin + steps == task.terms)
                    task.deliver(row, smaller(height, task.rows - row), (const T*)totals, pitch * lanes);
            }
        }
    }
};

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

    // Adds a piece of each of a register's lines, which lie in sequence and `line` apart. Their addresses fit in
    // registers.
    static PM_FN void add_dense_piece(RunSums<T>& sums, const T* factors, const T* first, i64 line) {
        const i64 bytes = line * sizeof(T), apart[] = {0, bytes, 2 * bytes, opaque(3 * bytes)};
        const char* fours[(lanes + 3) / 4];
        for (int at = 0; at < lanes; at += 4) fours[at / 4] = opaque((const char*)first + at * bytes);
        V b[side];
        load_transposed<T>(b, [&](int lane) PM_INLINE { return (const T*)(fours[lane / 4] + apart[lane % 4]); });
        for (int at = 0; at < side; ++at) sums.add(factors + at, b[at]);
    }

    // As `sum_runs`, for a shared factor, whole registers and whole pieces. This is the common case.
    static __attribute__((noinline)) void sum_dense_runs(V (&values)[2], i64 steps, const Runs& left,
                                                         const Runs& right) {
        RunSums<T> early, late;
        for (i64 step = 0; step < steps; step += side) {
            add_dense_piece(early, left.first + step, right.first + step, right.line);
            add_dense_piece(late, left.first + left.turn + step, right.first + right.turn + step, right.line);
        }
        values[0] = early.value(), values[1] = late.value();
    }

    // The last results of a dense matrix, from `first` on, in three registers that may overlap. They take no longer
    // than two, since each multiply-add waits for the one before.
    static __attribute__((noinline)) void last_dense(const ProductTask<T>& task, i64 first, i64 line, T* totals) {
        const i64 starts[] = {first, smaller(first + lanes, task.columns - lanes), task.columns - lanes};
        V sums[3] = {};
        for (i64 step = 0; step < task.terms;) {
            RunSums<T> run[3];
            const i64 end = smaller(step + terms_in_run, task.terms);
            for (; step + side <= end; step += side) {
                for (int at = 0; at < 3; ++at)
                    add_dense_piece(run[at], task.left + step, task.right + starts[at] * line + step, line);
            }
            for (; step < end; step = opaque(step + 1)) {
                for (int at = 0; at < 3; ++at) {
                    Lines some;
                    some.point(task.right + starts[at] * line, line, 0, lanes);
                    run[at].add(task.left + step, some.gathered(step));
                }
            }
            for (int at = 0; at < 3; ++at) sums[at] += run[at].value();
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
                if (is_dense && later_count >= lanes && steps % side == 0) sum_dense_runs(values, steps, left, right);
                else sum_runs(values, count, later_count, steps, left, right);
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

    // A lane for each result, where their factors lie side by side. The last register overlaps the one before.
    static PM_FN void across(const OrderedTable& table, const ProductTask<T>& task, T* totals) {
        constexpr int streams = 8;
        const i64 count = ceil_div(task.columns, lanes), last = task.columns - lanes;
        const i64 left_step = table.left_step, right_step = table.right_step, terms = task.terms;
        V* const kept = (V*)totals + count;
        RunSums<T>* const sums = (RunSums<T>*)(kept + count);
        for (i64 first = 0; first < terms; first += streams) {
            const T *left = task.left + first * left_step, *right = task.right + first * right_step;
            const bool ends = first + streams >= terms, ends_run = ends || (first + streams) % terms_in_run == 0;
            const auto add_steps = [&](int steps, bool is_inside_run) PM_INLINE {
                T factors[streams];
                for (int step = 0; Shared && step < steps; ++step) factors[step] = left[step * left_step];
                for (i64 at = 0; at < count; ++at) {
                    const i64 column = smaller(at * lanes, last);
                    RunSums<T> sum = is_inside_run || first % terms_in_run ? sums[at] : RunSums<T>();
                    for (int step = 0; step < steps; ++step) {
                        const V b = load_register(right + step * right_step + column);
                        if (Shared) sum.add(factors + step, b);
                        else sum.add(load_register(left + step * left_step + column), b);
                    }
                    if (is_inside_run || !ends_run) sums[at] = sum;
                    else store(ends ? totals + column : (T*)(kept + at), (first < terms_in_run ? V() : kept[at]) + sum.value());
                }
            };
            if (first % terms_in_run && !ends_run) add_steps(streams, true);
            else add_steps((int)smaller(streams, terms - first), false);
        }
    }

    static __attribute__((noinline)) void multiply(const OrderedTable& table, const ProductTask<T>& task) {
        static_assert(4 * widest_line_bytes <= workspace_bytes);
        T* const totals = (T*)table.threads.workspace();
        const bool lie_together = table.columns.strides[2] == 1 && (Shared || table.columns.strides[1] == 1);
        const bool has_few_results = task.columns == 1 || (!lie_together && task.columns < smaller(lanes / 2, task.terms / terms_in_run));
        if (lie_together && task.columns >= lanes) across(table, task, totals);
        else if (!has_few_results) along(table, task, totals);
        else ProductLines<T, false>::by_runs(table, task, totals);
        task.deliver(0, 1, totals, 0);
    }
};

// The words are the target, both factors, alpha, beta, and scratch: each thread's room, and then the parts.
template <class T> void ordered_matmul(const void* fixed, const char* words) {
    const auto& table = *(const OrderedTable*)fixed;
    const i64 rows = table.rows.extent, columns = table.columns.extent, parts = ceil_div(table.inner, table.span);
    const i64 down = ceil_div(rows, table.rows_in_task), across = ceil_div(columns, table.columns_in_task);
    const i64 elements = table.matrices * rows * columns, tiles = table.matrices * down * across;
    char* const rooms = (char*)((read_word<u64>(words, 5) + cache_line - 1) & -cache_line);
    T* const partials = (T*)(rooms + table.threads.count * table.room_bytes);

    // Also gives the place of the task's first result in one part.
    const auto task_of = [&](i64 tile, i64 part, i64& place) {
        const i64 matrix = tile % table.matrices, within = tile / table.matrices;
        const i64 top = within / across * table.rows_in_task, first = within % across * table.columns_in_task;
        Offsets<3> at;
        at.walk(table.stack, table.stack_rank, matrix);
        at.step(table.rows, top), at.step(table.columns, first);
        place = (matrix * rows + top) * columns + first;
        return ProductTask<T>{smaller(table.rows_in_task, rows - top),
                              smaller(table.columns_in_task, columns - first),
                              smaller(table.span, table.inner - part * table.span),
                              read_word<T*>(words, table.left_word) + at.of[1] + part * table.span * table.left_step,
                              read_word<T*>(words, table.right_word) + at.of[2] + part * table.span * table.right_step,
                              read_word<T*>(words, 0) + at.of[0],
                              table.rows.strides[0],
                              table.columns.strides[0],
                              read_word<T>(words, 3),
                              read_word<T>(words, 4)};
    };
    const auto run = [&](i64 number, char* room) {
        i64 place, part = number / tiles;
        ProductTask<T> task = task_of(number % tiles, part, place);
        if (parts > 1) {
            task.target = partials + part * elements + place;
            task.target_row = columns, task.target_column = 1, task.alpha = T(1), task.beta = T(0);
        }
        if (table.by_tiles) Tiles<T>::multiply(table, task, (Register<T>*)room);
        else if (table.columns.strides[1]) ProductLines<T, false>::multiply(table, task);
        else ProductLines<T, true>::multiply(table, task);
    };
    if (table.by_tiles) {
        i64 next = 0;
        table.threads.for_each(smaller(table.threads.count, tiles * parts), [&](i64 worker) {
            for (i64 number; (number = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < tiles * parts;)
                run(number, rooms + worker * table.room_bytes);
        });
    } else {
        table.threads.for_each(tiles * parts, [&](i64 number) { run(number, nullptr); });
    }

    if (parts == 1) return;
    const i64 in_section = terms_in_run * runs_in_section / table.span;
    table.threads.for_each(tiles, [&](i64 tile) {
        i64 place;
        const ProductTask<T> task = task_of(tile, 0, place);
        for (i64 row = 0; row < task.rows; ++row) {
            T* const first = partials + place + row * columns;
            const auto add_part = [&](i64 to, i64 from) PM_INLINE {
                for (i64 at = 0; at < task.columns; ++at) first[to * elements + at] += first[from * elements + at];
            };
            for (i64 head = 0; head < parts; head += in_section) {
                for (i64 part = head + 1; part < smaller(head + in_section, parts); ++part) add_part(head, part);
                if (head) add_part(0, head);
            }
            task.deliver(row, 1, first, 0);
        }
    });
}

}  // namespace pm
