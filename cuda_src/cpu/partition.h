// Selection, stable partitions, and sorts of short lines on the CPU.
//
// A round of selection guesses the value from a sample, counts what lies on each side of the guess, and keeps
// the side that holds the wanted place. Each pass takes a batch at a time, with no branch on a comparison.
#pragma once

#include "cpu/vectors.h"
#include "ops/order.h"

namespace pm {

constexpr int short_line = 8;

#ifdef __AVX2__
template <class T> constexpr bool sifts_by_vectors = sizeof(T) >= 4;
#else
template <class T> constexpr bool sifts_by_vectors = false;
#endif
template <class T> constexpr int batch_of = sifts_by_vectors<T> ? 32 / sizeof(T) : short_line;

// For each set of flags, the permutation of 32-bit lanes that brings the flagged values to the front.
template <int Bytes> struct Gatherings {
    static constexpr int values = 32 / Bytes, width = Bytes / 4;
    alignas(32) i32 of[1 << values][8] = {};

    constexpr Gatherings() {
        for (int flags = 0; flags < 1 << values; ++flags)
            for (int lane = 0, next = 0; lane < 8; ++lane)
                if (flags >> lane / width & 1) of[flags][next++] = lane;
    }
};
template <int Bytes> constexpr Gatherings<Bytes> gatherings;

// A bit for each value of a batch that comes before the pivot, or after it.
template <bool After, class T> PM_FN u32 flags_of(const T* batch, T pivot) {
    if constexpr (sifts_by_vectors<T>) {
        const auto x = load<Vector<T>>(batch), y = pivot - Vector<T>{};
        return lane_bits(After ? ~(x <= y) & (y == y) : ~(x >= y) & (x == x));
    }
    u32 flags = 0;
    for (int i = 0; i < batch_of<T>; ++i) flags |= (After ? before(pivot, batch[i]) : before(batch[i], pivot)) << i;
    return flags;
}

// Where flagged values go, in their order. What lies between `at` and `end` may be overwritten.
template <class T> struct Bin {
    T *at, *end;

    template <int Batch = batch_of<T>> PM_FN void put(u32 flags, const T* batch) {
        if (__builtin_expect(at > end - Batch, false)) {
            // Another thread of the program may have changed the values since they were counted.
            for (; flags != 0 && at < end; flags &= flags - 1) *at++ = batch[__builtin_ctz(flags)];
        } else if constexpr (sifts_by_vectors<T>) {
#ifdef __AVX2__
            constexpr int lanes = batch_of<T>;
            for (int first = 0; first < Batch; first += lanes) {
                const u64 own = Batch == lanes ? flags : flags >> first & (1 << lanes) - 1;
                const auto order = load<Vector<i32>>(gatherings<sizeof(T)>.of[own]);
                store(at, __builtin_ia32_permvarsi256(load<Vector<i32>>(batch + first), order));
                at += __builtin_popcountll(own);
            }
#endif
        } else {
            for (int i = 0; i < Batch; ++i) *at = batch[i], at += flags >> i & 1;
        }
    }
};

// `visit` takes where a batch begins, and flags for its values that count. A line must have room for one batch.
template <class T, class Visit> PM_FN void for_each_batch(i64 count, Visit visit) {
    i64 first = 0;
    for (; first + batch_of<T> < count; first += batch_of<T>) visit(first, (1u << batch_of<T>) - 1);
    const i64 last = first ? count - batch_of<T> : 0;
    visit(last, (1u << (count - last)) - (1u << (first - last)));
}

// A long line is shared out among threads, unless they have other lines to take.
struct Parts {
    static constexpr i64 most = 64, shortest = 1 << 15;
    const Threads& threads;
    i64 length, count = maximum<i64>(smaller(smaller(threads.count, most), length / shortest), 1);

    PM_FN i64 begin(i64 part) const { return part == count ? length : length / count * part; }

    // `visit` takes a part's number, where it begins, and its length.
    template <class Visit> PM_FN void for_each(Visit visit) const {
        threads.for_each(count, [&](i64 part) { visit(part, begin(part), begin(part + 1) - begin(part)); });
    }
};

template <class T> struct Pivot {
    T value;
    i64 lesser, greater;  // How many values come before it, and after it.
};

template <class T> PM_FN Pivot<T> counted_about(T value, const T* x, i64 count) {
    i64 lesser = 0, greater = 0;
    if (sizeof(T) == 8 && count > 256) {  // Wide values are counted sooner in the lanes of a vector.
        for (i64 i = 0; i < count; ++i) lesser += before(x[i], value), greater += before(value, x[i]);
        return {value, lesser, greater};
    }
    for_each_batch<T>(count, [&](i64 first, u32 counted) PM_INLINE {
        lesser += __builtin_popcount(flags_of<false>(x + first, value) & counted);
        greater += __builtin_popcount(flags_of<true>(x + first, value) & counted);
    });
    return {value, lesser, greater};
}

// An index below `count` that no pattern in the data is likely to share.
PM_FN i64 scattered(u64 seed, i64 count) {
    seed *= 0x9e3779b97f4a7c15;
    return (i64)((unsigned __int128)((seed ^ seed >> 32) * 0x9e3779b97f4a7c15) * count >> 64);
}

// Exact for a short line. Else it errs toward the middle, so that the smaller side is likely to be kept.
template <class T> PM_FN T guess(const T* x, i64 count, i64 place) {
    const int size = smaller(count, short_line);
    const T* const sample = x + scattered(count + place, count - size + 1);
    const u32 rank = count == size ? place : 1 + (u32)((f32)place * (short_line - 2) / count);
    u32 best = 0;  // A count of lesser values, above an index.
    for (int i = 0; i < short_line; ++i) {
        u32 flags = 0;
        for (int first = 0; first < short_line; first += batch_of<T>)
            flags |= flags_of<false>(sample + first, sample[i]) << first;
        const u32 lesser = __builtin_popcount(flags & (1 << size) - 1);
        best = maximum(best, (lesser * short_line + i) & -(u32)((lesser <= rank) & (i < size)));
    }
    return sample[best % short_line];
}

// A value that ties with the one that a sort would put at `place`. `spare` is as long as `x`, and may be `x`.
template <class T> Pivot<T> select_by_rounds(const T* x, i64 count, i64 place, T* spare) {
    for (Pivot<T> pivot = {};; x = spare) {
        const T value = guess(x, count, place);
        const Pivot<T> own = counted_about(value, x, count);
        const i64 lesser = own.lesser, greater = own.greater;
        if (lesser <= place && place < count - greater) return {value, pivot.lesser + lesser, pivot.greater + greater};

        Bin<T> kept = {spare, spare + count};
        if (place < lesser) {
            for_each_batch<T>(count, [&](i64 first, u32 counted) PM_INLINE {
                kept.put(flags_of<false>(x + first, value) & counted, x + first);
            });
            pivot.greater += count - lesser, count = lesser;
        } else {
            for_each_batch<T>(count, [&](i64 first, u32 counted) PM_INLINE {
                kept.put(flags_of<true>(x + first, value) & counted, x + first);
            });
            pivot.lesser += count - greater, place -= count - greater, count = greater;
        }
    }
}

// The same, but `spare` lies apart. As in Floyd and Rivest's method, a long line is first cut down to the values
// between two of a sample, which nearly always have the wanted one between them.
template <class T> PM_FN Pivot<T> select(const Threads& threads, const T* x, i64 count, i64 place, T* spare) {
    if (count >= 2048) {
        const i64 size = 4 * (i64)sqrt((f64)count), rank = (i64)((f64)place * size / count);
        T* const sample = spare + size;
        for (i64 i = 0; i < size; ++i) sample[i] = x[scattered(i, count)];
        // Toward an end of the line a sample's ranks vary less, and all that lies beyond the sample is kept.
        const i64 margin = 2 + (i64)(2 * sqrt((f64)(rank + 1) * (size - rank) / size));
        const u32 cuts_low = -(u32)(rank > margin), cuts_high = -(u32)(rank + margin < size);
        T bounds[2] = {};
        for (int side = 0; side < 2; ++side) {
            if (!(side ? cuts_high : cuts_low)) continue;
            const Pivot<T> bound = select_by_rounds(sample, size, side ? rank + margin : rank - margin, spare);
            bounds[side] = bound.value;
            // One with many ties is likely to be the wanted value, and to count is quicker than to keep them.
            const bool is_near = side ? bound.lesser <= rank + margin / 2 : size - bound.greater > rank - margin / 2;
            if (is_near && count < 2 * Parts::shortest) {
                const Pivot<T> pivot = counted_about(bound.value, x, count);
                if (pivot.lesser <= place && place < count - pivot.greater) return pivot;
            }
        }
        const T low = bounds[0], high = bounds[1];

        const Parts parts = {threads, count};
        i64 below_in[Parts::most], kept_in[Parts::most], lesser = 0, kept = 0;
        parts.for_each([=, &below_in, &kept_in](i64 part, i64 begin, i64 length) PM_INLINE {
            const T* const own = x + begin;
            const T least = low, greatest = high;
            const u32 cuts_below = cuts_low, cuts_above = cuts_high;
            Bin<T> between = {spare + begin, spare + begin + length};
            i64 dropped = 0;
            for_each_batch<T>(length, [&](i64 first, u32 counted) PM_INLINE {
                const u32 below = flags_of<false>(own + first, least) & cuts_below;
                dropped += __builtin_popcount(below & counted);
                between.put(counted & ~(below | (flags_of<true>(own + first, greatest) & cuts_above)), own + first);
            });
            below_in[part] = dropped, kept_in[part] = between.at - (spare + begin);
        });
        for (i64 part = 0; part < parts.count; ++part) {
            __builtin_memmove(spare + kept, spare + parts.begin(part), kept_in[part] * sizeof(T));
            lesser += below_in[part], kept += kept_in[part];
        }
        if (lesser <= place && place < lesser + kept) {
            const Pivot<T> pivot = select_by_rounds(spare, kept, place - lesser, spare);
            return {pivot.value, lesser + pivot.lesser, count - lesser - kept + pivot.greater};
        }
    }
    return select_by_rounds(x, count, place, spare);
}

// Deals out `count` values from `begin` on, by their side of the pivot.
template <bool OfIndices, class T, class Out>
PM_FN void deal(const T* line, i64 begin, i64 count, T pivot, Bin<Out> lesser, Bin<Out> ties, Bin<Out> greater) {
    const T* const x = line + begin;
    // Ties that cannot be told apart need not be picked out.
    const bool are_alike = !OfIndices && (!is_float<T> || pivot < 0 || pivot > 0);
    if (are_alike) {
        for (; ties.at < ties.end; ++ties.at) *ties.at = pivot;
    }
    const u32 has_many_ties = 256 * (ties.end - ties.at - 1) > count;  // Then to skip them is a poor bet.
    for_each_batch<T>(count, [&](i64 first, u32 counted) PM_INLINE {
        Vector<i64> indices[2] = {begin + first + Vector<i64>{0, 1, 2, 3}, begin + first + Vector<i64>{4, 5, 6, 7}};
        const Out* const batch = OfIndices ? (const Out*)indices : (const Out*)(x + first);
        const u32 low = flags_of<false>(x + first, pivot), high = flags_of<true>(x + first, pivot);
        lesser.template put<batch_of<T>>(low & counted, batch);
        if (const u32 tied = counted & ~(low | high); !are_alike && (has_many_ties | tied)) ties.template put<batch_of<T>>(tied, batch);
        greater.template put<batch_of<T>>(high & counted, batch);
    });
}

template <bool OfIndices, class T, class Out>
PM_FN void split(const Threads& threads, const T* x, i64 count, Pivot<T> pivot, Out* out) {
    if (count < 2 * Parts::shortest || threads.count == 1) {
        Out *const ties = out + pivot.lesser, *const greater = out + count - pivot.greater;
        return deal<OfIndices, T, Out>(x, 0, count, pivot.value, {out, ties}, {ties, greater}, {greater, out + count});
    }
    const Parts parts = {threads, count};
    i64 sizes[3][Parts::most];
    parts.for_each([&](i64 part, i64 begin, i64 length) PM_INLINE {
        const Pivot<T> own = counted_about(pivot.value, x + begin, length);
        sizes[0][part] = own.lesser, sizes[1][part] = length - own.lesser - own.greater, sizes[2][part] = own.greater;
    });
    Bin<Out> bins[3][Parts::most];
    for (int side = 0; side < 3; ++side)
        for (i64 part = 0; part < parts.count; out += sizes[side][part++])
            bins[side][part] = {out, out + sizes[side][part]};
    parts.for_each([&](i64 part, i64 begin, i64 length) PM_INLINE {
        deal<OfIndices>(x, begin, length, pivot.value, bins[0][part], bins[1][part], bins[2][part]);
    });
}

// The very value that a stable sort would put at `place`. Zeros tie, but can be told apart.
template <class T> PM_FN T value_at(const Threads& threads, const T* x, i64 count, i64 place, T* spare) {
    const Pivot<T> pivot = select(threads, x, count, place, spare);
    if (is_float<T> && pivot.value == 0) {
        for (i64 i = 0, next = pivot.lesser; i < count; ++i)
            if (x[i] == 0 && next++ == place) return x[i];
    }
    return pivot.value;
}

constexpr int longest_counted = 32;

// The order of a stable sort. Each value goes after the lesser ones, and after those of its ties that have gone already.
template <class T, class Out> PM_FN void order_by_counting(const T* x, i64 count, Out* out, i64 step) {
    u8 ties[longest_counted] = {};
    for (i64 i = 0; i < count; ++i) {
        const i64 lesser = smaller(counted_about(x[i], x, count).lesser, count - 1);
        // The bounds matter only if another thread of the program changes the values.
        out[smaller(lesser + ties[lesser]++, count - 1) * step] = i;
    }
}

constexpr int most_bundled_lines = 8;

// Short lines lie side by side, one in each lane of a vector.
template <class T> using Bundle = T[short_line][most_bundled_lines];

// The place that a stable sort gives to each element, from a comparison with every other.
template <class T, class Rank> PM_FN void rank_all(const Bundle<T>& x, int length, Bundle<Rank>& ranks) {
    for (int i = 0; i < length; ++i) {
        for (int line = 0; line < most_bundled_lines; ++line) ranks[i][line] = i;
        for (int j = 0; j < i; ++j) {
            PM_VECTORISE
            _Pragma("GCC unroll 1")
            for (int line = 0; line < most_bundled_lines; ++line) {
                const Rank swaps = before(x[i][line], x[j][line]);
                ranks[i][line] -= swaps, ranks[j][line] += swaps;
            }
        }
    }
}

// `x` sorted, or else split about what belongs at `place`.
template <bool OfIndices, class T, class Out>
PM_FN void arrange_short(const Bundle<T>& x, int length, bool splits, int place, Bundle<Out>& out) {
    using Rank = Choose<sizeof(T) == 8, i64, i32>;
    Bundle<Rank> ranks, sides;
    const auto for_each = [&](auto visit) PM_INLINE {
        for (int i = 0; i < length; ++i)
            for (int line = 0; line < most_bundled_lines; ++line) visit(i, line);
    };
    rank_all(x, length, ranks);
    if (splits) {
        Bundle<T> sorted;
        for_each([&](int i, int line) { sorted[ranks[i][line]][line] = x[i][line]; });
        const T* const pivots = sorted[place];
        for_each([&](int i, int line) {
            sides[i][line] = before(pivots[line], x[i][line]) - before(x[i][line], pivots[line]);
        });
        rank_all(sides, length, ranks);
    }
    for_each([&](int i, int line) { out[ranks[i][line]][line] = OfIndices ? (Out)i : (Out)x[i][line]; });
}

struct PartitionTable {
    Threads threads;
    i64 lines, tasks;
    i64 bundle;        // Short lines and columns go several at a time, since they share cache lines.
    i64 pitch;         // Each line of a bundle has two blocks of scratch, of this many words.
    i64 place, width;  // With a width, that many sorted values from `place` on are wanted.
    i64 rank;
    Axis<2> along, axes[1];  // As many as `rank`, with the strides of the source and the target.
};

// The words are the target, the source and the scratch, which lines pass through unless they are dense.
template <class Value, bool OfIndices> void partition(const void* fixed, const char* words) {
    using T = Stored<Value>;
    using Out = Choose<OfIndices, i64, T>;
    const PartitionTable& plan = *(const PartitionTable*)fixed;
    const T* const source = read_word<T*>(words, 1);
    Out* const target = read_word<Out*>(words, 0);
    const i64 length = plan.along.extent, step = plan.along.strides[0], out_step = plan.along.strides[1];
    const i64 share = ceil_div(plan.lines, plan.tasks);
    const bool copies_in = step != 1 || (void*)source == target || is_same<Value, bool>;
    const bool copies_out = !plan.width && out_step != 1;
    Threads helpers = plan.threads;
    if (plan.tasks > 1) helpers.count = 1;

    plan.threads.for_each(plan.tasks, [=, &plan](i64 task) {
        i64* const scratch = read_word<i64*>(words, 2) + 2 * task * plan.bundle * plan.pitch;
        const auto copy = [=, pitch = plan.pitch](int line) { return (T*)(scratch + 2 * line * pitch); };
        const auto spare = [=, pitch = plan.pitch](int line) { return (Out*)(scratch + (2 * line + 1) * pitch); };
        const i64 end = smaller((task + 1) * share, plan.lines);
        for (i64 first = task * share; first < end; first += plan.bundle) {
            const int lines = smaller(plan.bundle, end - first);
            Offsets<2> at[most_bundled_lines];
            // Any beyond `lines` repeat the last, and are only read.
            for (int line = 0; line < (length <= short_line ? most_bundled_lines : lines); ++line)
                at[line].walk(plan.axes, plan.rank, first + smaller(line, lines - 1));
            if (length <= short_line) {
                Bundle<T> x;
                Bundle<Out> arranged;
                for (int i = 0; i < length; ++i)
                    for (int line = 0; line < most_bundled_lines; ++line)
                        x[i][line] = (Value)source[at[line].of[0] + i * step];
                arrange_short<OfIndices>(x, length, !plan.width, plan.place, arranged);
                for (int i = 0; i < (plan.width ? plan.width : length); ++i)
                    for (int line = 0; line < lines; ++line)
                        target[at[line].of[1] + i * out_step] = arranged[plan.width ? plan.place + i : i][line];
                continue;
            }
            // Each line in turn over a short stretch, which stays in the cache for the next.
            const auto for_each_element = [&](auto visit) PM_INLINE {
                for (i64 begin = 0; begin < length; begin += 64)
                    for (int line = 0; line < lines; ++line)
                        for (i64 i = begin; i < smaller(begin + 64, length); ++i) visit(line, i);
            };
            if (copies_in && step == 1 && !is_same<Value, bool>) {
                // Each part is then in the cache of a thread that will read it.
                Parts{helpers, length}.for_each([&](i64, i64 begin, i64 count) PM_INLINE {
                    for (int line = 0; line < lines; ++line)
                        __builtin_memcpy(copy(line) + begin, source + at[line].of[0] + begin, count * sizeof(T));
                });
            } else if (copies_in) {
                for_each_element([&](int line, i64 i) { copy(line)[i] = (Value)source[at[line].of[0] + i * step]; });
            }
            for (int line = 0; line < lines; ++line) {
                const T* const x = copies_in ? copy(line) : source + at[line].of[0];
                Out* const out = copies_out ? spare(line) : target + at[line].of[1];
                if (OfIndices && plan.width) {
                    order_by_counting(x, length, out, out_step);
                } else if (plan.width) {
                    for (i64 i = 0; i < plan.width; ++i)
                        out[i * out_step] = value_at(helpers, x, length, plan.place + i, (T*)spare(line));
                } else {
                    split<OfIndices>(helpers, x, length, select(helpers, x, length, plan.place, (T*)out), out);
                }
            }
            if (copies_out) {
                for_each_element([&](int line, i64 i) { target[at[line].of[1] + i * out_step] = spare(line)[i]; });
            }
        }
    });
}

}  // namespace pm
