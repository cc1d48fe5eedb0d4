// From a bundle of lines to a state for each, on the CPU. Every kernel that reduces comes here.
#pragma once

#include "cpu/abreast.h"
#include "cpu/lines.h"
#include "cpu/multiplying.h"
#include "cpu/states.h"
#include "cpu/transposing.h"

// For a large function with one caller. GCC inlines it unasked, and late. As a `PM_FN`, it would be optimised anew
// inside each function on the way up to the task.
#ifdef __clang__
#define PM_ONCE PM_FN
#else
#define PM_ONCE static inline
#endif

namespace pm {

// The most lines in a bundle. The workspace holds what a task has merged so far: a widest bundle's states
// over a stretch, or as many as fit in `summary_bytes`, beside a fused program's cache.
constexpr int widest_bundle = 1024;
constexpr int narrow_bundle = 256;
constexpr int widest_along = 64;
constexpr int cache_bytes = 131072;
constexpr int summary_bytes = 393216;
static_assert(cache_bytes + summary_bytes <= workspace_bytes);

// Short rows that lie end to end are taken several as one row of at most so many elements.
constexpr int longest_as_one = 512;

constexpr int most_fetched = 128;  // Lines. The processor finds longer rows by itself.
constexpr int most_in_near_strip = 36864;  // Elements of f64. A larger strip outgrows the second cache.

// Values that have to be computed or gathered are stored first, so many at a time.
constexpr int most_staged = 2048;
constexpr int most_blocks = most_staged / block_length;

// A bundle that is reduced as it lies in memory, with the position of its first row and the step to the next.
template <class T, bool Along, Step S> struct Elements : Bundle<T, Along, S> {
    i64 position, step;

    PM_FN T operator()(i64 row, i64 line) const { return (T)Bundle<T, Along, S>::operator()(row, line); }
};

// An `open` that computes its values has a `fetch(index, first, lines)` beside it, for the memory that some lines of
// a row need. The values are `Costly` if each takes something like an `exp`.
template <bool Costly, class Open, class Fetch> struct Computed : Open { Fetch fetch; };
template <bool Costly, class Open, class Fetch> PM_FN Computed<Costly, Open, Fetch> computed(Open open, Fetch fetch) {
    return {open, fetch};
}

template <class Open> constexpr bool opens_costly = false;
template <class Open, class Fetch> constexpr bool opens_costly<Computed<true, Open, Fetch>> = true;

template <class Open> PM_FN void fetch_row(const Open& open, i64 index, i64 first, i64 lines) {
    open(index, 0).prefetch(first, lines);
}
template <bool Costly, class Open, class Fetch>
PM_FN void fetch_row(const Computed<Costly, Open, Fetch>& open, i64 index, i64 first, i64 lines) {
    open.fetch(index, first, lines);
}

template <class Values> struct Direct {
    using Type = void;
    static constexpr bool exists = false, is_dense = false;
    static PM_FN i64 position(const Values&, i64) { return 0; }
};
template <class T, bool Along, Step S> struct Direct<Elements<T, Along, S>> {
    using Type = T;
    static constexpr bool exists = true, is_dense = S == Step::unit;
    static PM_FN i64 position(const Elements<T, Along, S>& x, i64 row) { return x.position + row * x.step; }
};

// Merges a run of each line into its state, for a reducer that is exact.
template <class R, class Values>
PM_FN void merge_runs(typename R::State* states, bool is_first, i64 count, i64 lines, const Values& values) {
    using D = Direct<Values>;
    if constexpr (D::is_dense && SimdReducer<R, typename D::Type>::exists) {
        using Simd = SimdReducer<R, typename D::Type>;
        const auto run = [&](i64 line) PM_INLINE { return values.data + line * values.line_stride; };
        // A search has two loops, since the processor cannot overlap lines whose steps wait so long for each other.
        typename R::State rough[is_search<R> ? widest_along : 1];
        for (i64 line = 0; is_search<R> && line < lines; ++line) rough[line] = Simd::summary(run(line), count);
        for (i64 line = 0; line < lines; ++line) {
            typename R::State found = is_search<R> ? rough[line] : Simd::summary(run(line), count);
            if constexpr (is_search<R>) found.position = D::position(values, Simd::place(run(line), count, found));
            states[line] = is_first ? found : R::merge(states[line], found);
        }
    } else {
        for (i64 line = 0; line < lines; ++line) {
            auto& state = states[line];
            const auto value = [&](i64 row) PM_INLINE { return (typename R::Value)values(row, line); };
            typename R::Pivot pivot = {};
            if constexpr (R::has_pivot) {
                using P = typename R::Pivots;
                pivot = fold_in_lanes<P>(count, [&](i64 row) PM_INLINE { return P::term(value(row), {}, 0); });
                // Most runs hold no new extreme, and need no second pass.
                const bool loses_a_tie = D::position(values, 0) > state.position;
                if (!R::may_improve(state, pivot) && (loses_a_tie || R::may_improve({pivot}, state.extreme))) continue;
            }
            const auto term = [&](i64 row) PM_INLINE { return R::term(value(row), pivot, D::position(values, row)); };
            state = R::merge(state, R::summary(pivot, fold_in_lanes<R>(count, term), count));
        }
    }
}

// `open(index, place)` gives the values from that element of the line on, as a function of a row and a line.
// Each element has a `place` of its own, and those of a run follow each other.
template <class R, int Sides, class Open>
PM_FN void summarise_runs(Line<Sides> walk, i64 begin, i64 end, i64 lines, typename R::State* states,
                          const Open& open) {
    for (i64 line = 0; line < lines; ++line) states[line] = R::empty();
    for (i64 first = begin, place = 0; first < end; first += walk.piece_length) {
        const i64 last = smaller(first + walk.piece_length, end);
        walk.for_each_run(first, last, [&](i64 index, i64 count) PM_INLINE {
            merge_runs<R>(states, place == 0, count, lines, open(index, place));
            place += count;
        });
        if (lines == 1 && is_decided<R>(*states, walk)) return;
    }
}

// For a reducer that rounds. Only lines that are read in place come several at a time: up to `most_folded`
// blocks in all, and of lines that are longer than a piece, no more than `interleaved_rows`.
template <class R, int Widest, int Sides, class Open>
PM_FN auto summarise_blocks(const Threads& threads, Line<Sides> walk, i64 begin, i64 end, i64 lines,
                            typename R::State* states, f64* totals, const Open& open) {
    using Value = typename R::Value;
    using D = Direct<decltype(open(0, 0))>;
    constexpr bool may_be_in_place = D::is_dense && is_same<typename D::Type, Value>;
    constexpr bool reads_ahead = may_be_in_place && folds_floats<R>;
    using Found = States<R, reads_ahead && may_defer<R>>;
    const bool is_in_place = may_be_in_place && walk.rank == 1;
    if (!reads_ahead) lines = 1;
    constexpr bool may_transpose = may_be_in_place && is_float<Value>;
    InCOrder<Value> matrix{};
    if constexpr (may_transpose) {
        // Rows are short, or they would be lines of their own. So the workspace holds many.
        if (walk.rank == 2 && walk.inner == 1)
            matrix = {(Value*)threads.workspace(), open(0, 0).data,     walk.period,
                      walk.axes[0].strides[0],     begin / walk.period, ceil_div(end, walk.period)};
    }
    alignas(cache_line) Value staged[most_staged], spread[most_staged / 2];
    typename R::State room[40 * interleaved_rows];
    const i64 piece = reads_ahead && is_in_place ? walk.piece_length : most_staged;
    const bool is_one_piece = end - begin <= piece;
    Tree<typename R::State, true> tree{is_one_piece ? states : room, lines};
    for (i64 first = begin, place = 0; first < end; first += piece) {
        const i64 length = smaller(piece, end - first), blocks = ceil_div(length, block_length);
        const Value* x = staged;
        i64 gap = 0;
        if (matrix.room) {
            if constexpr (may_transpose) x = matrix.piece(first, length);
        } else if (!is_in_place) {
            walk.for_each_run(first, first + length, [&](i64 index, i64 count) PM_INLINE {
                auto values = open(index, place);
                Value* const to = staged + (index - first);
                place += count;
                if (D::exists && walk.period > 1) {
                    for (i64 row = 0; row < count; ++row) to[row * walk.period] = (Value)values(row, 0);
                    return;
                }
                // Scattering what is computed would keep the loop from being vectorised.
                Value* const dense = walk.period == 1 ? to : spread;
                PM_VECTORISE
                for (i64 row = 0; row < count; ++row) dense[row] = (Value)values(row, 0);
                for (i64 row = 0; dense == spread && row < count; ++row) to[row * walk.period] = spread[row];
            });
        } else if constexpr (may_be_in_place) {
            x = open(first, 0).data, gap = open(first, 0).line_stride;
        }
        // While all stay in range, merging the blocks' states is joining their totals.
        bool is_plain = reads_ahead;
        if constexpr (reads_ahead) {
            BlockFoldOf<R>::template all<(Widest > 1)>(x, length, lines, gap, totals);
            is_plain = are_in_range<R>(totals, blocks * lines, [](i64) PM_INLINE { return false; });
            if (is_plain) BlockFoldOf<R>::join_blocks(totals, blocks, lines);
            if (may_defer<R> && is_plain && is_one_piece) return Found{nullptr, totals};
            for (i64 line = 0; line < lines; line = opaque(line + 1))
                tree.next[line] = R::summary({}, totals[line], length);
        }
        for (i64 line = 0; !is_plain && line < lines; ++line) {
            typename R::State few[reads_ahead ? far_piece / block_length : most_blocks];
            for (i64 block = 0; block < blocks; ++block) {
                const Value* const start = x + line * gap + block * block_length;
                const i64 count = smaller(block_length, length - block * block_length);
                if constexpr (reads_ahead) {
                    const auto value = [=](i64 row) PM_INLINE { return start[row]; };
                    few[block] = state_of<R>({}, totals[block * lines + line], count, value);
                } else {
                    if (is_in_place) Run<const Value, Step::unit>{start}.prefetch(block_length, block_length);
                    few[block] = block_state<R>(start, count);
                }
            }
            merge_in_pairs<R>(few, blocks, 1, 1, 0);
            tree.next[line] = *few;
        }
        if (is_one_piece) return Found{states};
        tree.push(Merging<R>());
    }
    tree.result(Merging<R>());
    for (i64 line = 0; line < lines; ++line) states[line] = begin < end ? room[line] : R::empty();
    return Found{states};
}

// Sets `to` to `from` joined with some rows, which are folded in halves.
template <class R, class... Row>
PM_FN void join_these(typename R::Total* to, const typename R::Total* from, i64 lines, Row... row) {
    PM_VECTORISE
    for (i64 line = 0; line < lines; ++line) {
        typename R::Total terms[] = {row(line)...};
        const auto leaf = [&](int number) PM_INLINE { return terms[number]; };
        to[line] = R::join(from[line], in_halves<sizeof...(Row)>(sizeof...(Row), leaf, Joining<R>()));
    }
}

// The same for `count` rows, of which there are at most `Most`.
template <class R, int Most, class Row, class... Opened>
PM_FN void join_rows(typename R::Total* to, const typename R::Total* from, i64 lines, i64 count, i64 onward,
                     const Row& row, Opened... opened) {
    constexpr int number = sizeof...(Opened);
    if constexpr (number < Most) {
        if (number == 0 || number < count)
            return join_rows<R, Most>(to, from, lines, count, onward, row, opened..., row(number));
    }
    using Value = typename R::Value;
    constexpr bool are_addresses = is_same<decltype(row(0)), Value*>;
    if constexpr (number > 0 && are_addresses && !folds_floats<R>) multiply_rows<Value>(to, from, lines, opened...);
    else if constexpr (number > 0 && are_addresses) BlockFoldOf<R>::across(to, from, lines, onward, opened...);
    else if constexpr (number > 0) join_these<R>(to, from, lines, opened...);
}

// Rows that are joined at once, and the row that is taken after them.
struct RowGroup { i64 first, gap, count, next; };

// The totals of one block of each line. `open(group)` gives a function from a place in the group to that row's terms,
// as a function of the line or else by their address. Taking `Rows` at once spares the totals that much traffic.
// Rows with a `strip_stride` are fetched ahead.
template <class R, int Rows, class Open>
PM_ONCE typename R::Total* fold_across(i64 rows, i64 lines, void* room, Open open, i64 strip_stride = 0) {
    auto* const nothing = (typename R::Total*)room;
    for (i64 line = 0; line < lines; ++line) nothing[line] = R::no_total();
    if constexpr (!R::rounds) {
        i64 first = 0;
        for (; first + Rows <= rows; first += Rows)
            join_rows<R, Rows>(nothing, nothing, lines, Rows, 0, open({first, 1, Rows, first + Rows}));
        for (; first < rows; first = opaque(first + 1))
            join_rows<R, 1>(nothing, nothing, lines, 1, 0, open({first, 1, 1, first + 1}));
        return nothing;
    } else {
        Tree<typename R::Total, true> tree{nothing + lines, lines};
        i64 groups = 1;
        while (groups * (strip_stride ? rows_in_strip : Rows) < rows) groups *= 2;
        const int shift = __builtin_ctzll(groups);
        for (i64 turn = 0, first = 0; turn < groups; ++turn) {
            // Counts with the bits reversed.
            const i64 next = turn + 1 < groups ? first ^ (groups - (groups >> __builtin_ctzll(~turn) >> 1)) : rows;
            const RowGroup group{first, groups, ((rows - first - 1) >> shift) + 1, next};
            const i64 onward = (next - first) * strip_stride;
            join_rows<R, Rows>(tree.next, turn % 2 ? tree.next : nothing, lines, group.count, onward, open(group));
            if (turn % 2) tree.push(Joining<R>());
            first = next;
        }
        return tree.root;
    }
}

// Rows that were taken as one are a power of two, so halving joins those last.
template <class R> PM_FN const typename R::Total* join_as_one(typename R::Total* totals, i64 lines, i64 as_one) {
    for (i64 half = as_one / 2; half > 0; half /= 2)
        join_each(totals, totals + half * lines, half * lines, Joining<R>());
    return totals;
}

// `row(number)` gives the terms of a row, which run on through `as_one` rows.
template <class R, int Rows, class Row>
PM_ONCE const typename R::Total* fold_as_one(i64 rows, i64 lines, i64 as_one, void* room, Row row, i64 strip_stride = 0) {
    const auto open = [&](RowGroup group) PM_INLINE {
        return [&, group](i64 at) PM_INLINE { return row((group.first + at * group.gap) * as_one); };
    };
    auto* const totals = fold_across<R, Rows>(rows / as_one, lines * as_one, room, open, strip_stride);
    return join_as_one<R>(totals, lines, as_one);
}

// The same from the values of rows, where a term takes an `exp`. One plain loop stores a row's terms, and fetches the
// next row bit by bit, so that the arithmetic hides the wait. A costly reducer's term is a count, which is exact in
// any order, and a weight.
template <class R, class Row, class Fetch, class Pivots>
PM_ONCE const typename R::Total* fold_staged(i64 rows, i64 lines, i64 as_one, void* room, Row row, Fetch fetch,
                                           Pivots pivot) {
    using Value = typename R::Value;
    constexpr int together = 8, rows_of_sums = 6, part = abreast<Value>;
    // The padding keeps the rows in different sets of the cache.
    const i64 width = as_one * lines, pitch = width + width / 128 * 16;
    Value *const staged = (Value*)((f64*)room + rows_of_sums * width), *const counts = staged + together * pitch;
    for (i64 line = 0; is_costly<R> && line < width; ++line) counts[line] = 0;
    const auto stage = [&](Value* to, i64 number, i64 next) PM_INLINE {
        const auto x = row(number * as_one);
        const auto take = [&](i64 line) PM_INLINE {
            if constexpr (is_costly<R>) {
                const auto [count, weight] = R::term((Value)x(0, line), pivot(line), 0);
                counts[line] += (Value)count, to[line] = (Value)weight;
            } else {
                to[line] = (Value)x(0, line);
            }
        };
        i64 first = 0;
        for (; first < width; first += part) {
            if (width > most_fetched) fetch(next * as_one, first, part);
            if (first + part > width) break;
            for_each_abreast<Value>(first, take);
        }
        PM_VECTORISE
        for (; first < width; ++first) take(first);
    };
    using Sums = Choose<is_costly<R>, PlainSum<Value>, R>;
    f64* const sums = fold_across<Sums, together>(rows / as_one, width, room, [&](RowGroup group) PM_INLINE {
        for (i64 at = 0, number = group.first; at < group.count; at = opaque(at + 1), number += group.gap)
            stage(staged + at * pitch, number, at + 1 < group.count ? number + group.gap : group.next);
        return [=](i64 at) PM_INLINE { return staged + at * pitch; };
    });
    if constexpr (is_costly<R>) {
        auto* const totals = (typename R::Total*)staged;
        PM_VECTORISE
        for (i64 line = 0; line < width; ++line) totals[line] = {counts[line], sums[line]};
        return join_as_one<R>(totals, lines, as_one);
    } else {
        return join_as_one<R>(sums, lines, as_one);
    }
}

// Gives each of the rows that are taken as one its own copy.
template <class T> PM_FN void repeat_for_rows(T* of_lines, i64 lines, i64 as_one) {
    for (i64 done = 1; done < as_one; done *= 2)
        __builtin_memcpy(of_lines + done * lines, of_lines, done * lines * sizeof(T));
}

// For each line, a total of 16 bytes for each halving of a block, and for nothing. Staged terms take no more.
constexpr int fold_bytes_each = 128;

template <class R, int Widest, int Sides, class Open>
PM_ONCE States<R, may_defer<R>> summarise_across(Line<Sides> walk, i64 begin, i64 end, i64 lines,
                                               i64 most_as_one, char* room, const Open& open) {
    using Value = typename R::Value;
    using D = Direct<decltype(open(0, 0))>;
    constexpr bool has_row_kernel = folds_floats<R> || (multiplies<R> && is_complex<Value>);
    constexpr bool is_plain = D::is_dense && is_same<typename D::Type, Value> && has_row_kernel;
    constexpr int together = is_plain ? 8 : D::exists && !is_search<R> ? 4 : 2;
    Tree<typename R::State, R::rounds> tree{(typename R::State*)(room + most_as_one * lines * fold_bytes_each), lines};
    for (i64 line = 0; begin >= end && line < lines; ++line) tree.root[line] = R::empty();

    // For a search, how far beyond the position of a long row's start each of its elements lies.
    typename R::Total beyond[is_search<R> ? Widest : 1];
    if constexpr (is_search<R>) {
        for (i64 row = 0; row < most_as_one; ++row)
            for (i64 line = 0; line < lines; ++line) beyond[row * lines + line] = row * open(0, 0).step;
    }

    const i64 piece = R::rounds ? block_length : walk.piece_length;
    for (i64 first = begin; first < end; first += piece) {
        const i64 rows = smaller(piece, end - first);
        i64 as_one = most_as_one;
        while (as_one > 1 && (rows & (as_one - 1) || rows < together * as_one)) as_one /= 2;
        const auto open_row = [&](i64 row)
                                  PM_INLINE { return open(first + row, (first + row - begin) * lines); };
        // The processor cannot read ahead of short rows that are taken out of order, so each fetches one of
        // the next block.
        i64 unfetched = R::rounds && as_one * lines <= most_fetched ? first + rows : end;
        const auto take_row = [&](i64 row) PM_INLINE {
            if (R::rounds && unfetched < smaller(first + 2 * piece, end)) {
                fetch_row(open, unfetched, 0, as_one * lines);
                unfetched += as_one;
            }
            return open_row(row);
        };
        typename R::Pivot pivots[R::has_pivot ? Widest : 1];
        const auto pivot = [&](i64 line)
                               PM_INLINE { return R::has_pivot ? pivots[line] : typename R::Pivot(); };
        if constexpr (R::has_pivot) {
            using P = typename R::Pivots;
            const auto* const folded = fold_as_one<P, together>(rows, lines, as_one, room, [&](i64 row) PM_INLINE {
                return [x = take_row(row)](i64 line) PM_INLINE { return P::term((Value)x(0, line), {}, 0); };
            });
            for (i64 line = 0; line < lines; ++line) pivots[line] = R::pivot(folded[line], rows);
            repeat_for_rows(pivots, lines, as_one);
        }
        const typename R::Total* totals;
        if constexpr (is_costly<R> || (opens_costly<Open> && folds_floats<R>)) {
            const auto fetch = [&](i64 row, i64 line, i64 count)
                                   PM_INLINE { fetch_row(open, smaller(first + row, end - 1), line, count); };
            totals = fold_staged<R>(rows, lines, as_one, room, take_row, fetch, pivot);
        } else {
            i64 strip_stride = 0;
            if constexpr (is_plain && is_same<Value, f64>) {
                if (as_one == 1 && lines <= narrow_bundle && rows * lines > most_in_near_strip)
                    strip_stride = open(0, 0).row_stride;
            }
            const auto terms_of = [&](i64 row) PM_INLINE {
                auto x = take_row(row);
                if constexpr (is_plain) {
                    return x.data;
                } else {
                    return [&, x](i64 line) PM_INLINE {
                        const Value value = (Value)x(0, line);
                        if constexpr (!is_search<R>) return R::term(value, pivot(line), 0);
                        else return R::term(value, pivot(line), (typename R::Total)x.position + beyond[line]);
                    };
                }
            };
            totals = fold_as_one<R, together>(rows, lines, as_one, room, terms_of, strip_stride);
        }

        const bool outside = !are_in_range<R>(totals, lines, pivot);
        if (may_defer<R> && !outside && rows == end - begin) return {nullptr, totals};
        auto* const states = tree.next;
        PM_VECTORISE
        for (i64 line = 0; line < lines; ++line) states[line] = R::summary(pivot(line), totals[line], rows);
        for (i64 line = 0; __builtin_expect(outside, 0) && line < lines; ++line) {
            states[line] = state_of<R>(pivot(line), totals[line], rows,
                                       [&](i64 row) PM_INLINE { return open_row(row)(0, line); });
        }
        tree.push(Merging<R>());
    }
    return {tree.result(Merging<R>())};
}

// Where a task keeps the states of its bundle.
template <class R, bool Along, int Widest> struct Summaries {
    using State = typename R::State;
    static_assert(sizeof(State) <= state_bytes && sizeof(typename R::Total) <= 16);
    State own[Along ? Widest : 1];
    f64 totals[(Along && Widest > 1 ? most_folded : most_blocks) + sizeof(Doubles) / sizeof(f64)];

    // Over the elements from `begin` to `end`. If the reducer rounds, that is a power of two of whole blocks,
    // or what the line has left. The first `reserved` bytes of the workspace are not touched. Across lines,
    // what `open` gives may be read on through `as_one` rows.
    template <int Sides, class Open>
    PM_FN auto of(const Threads& threads, Line<Sides> walk, i64 begin, i64 end, i64 lines, const Open& open,
                  i64 reserved = 0, i64 as_one = 1) {
        if constexpr (Along && R::rounds) {
            return summarise_blocks<R, Widest>(threads, walk, begin, end, lines, own, totals, open);
        } else if constexpr (Along) {
            summarise_runs<R>(walk, begin, end, lines, own, open);
            return States<R>{own};
        } else {
            char* const room = (char*)threads.workspace() + reserved;
            return summarise_across<R, Widest>(walk, begin, end, lines, as_one, room, open);
        }
    }
};

// Where the states of a bundle's segment go in the scratch.
template <class State, int Sides>
PM_FN Run<State, Step::any> partials_of(const LineTable<Sides>& table, void* scratch,
                                        const Chunk<Sides>& bundle, i64 segment) {
    return {(State*)scratch + bundle.at.of[Sides - 1] + segment * table.segment_stride,
            table.between_lines().strides[Sides - 1]};
}

// Merges what the tasks have left in the scratch, for a bundle of the table of results.
template <class R, int Sides>
PM_FN States<R> merge_segments(const LineTable<Sides>& results, void* scratch, const Chunk<Sides>& bundle) {
    using State = typename R::State;
    auto partials = partials_of<State>(results, scratch, bundle, 0);
    merge_in_pairs<R>(partials.data, results.segments, results.segment_stride, bundle.count, partials.stride);
    if (partials.stride == 1) return {partials.data};
    State* const merged = (State*)results.threads.workspace();
    for (i64 line = 0; line < bundle.count; line = opaque(line + 1)) merged[line] = partials[line];
    return {merged};
}

}  // namespace pm
