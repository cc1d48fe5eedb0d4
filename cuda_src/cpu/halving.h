// Sums and products of blocks of floats on the CPU, folded in halves in explicit SIMD.
#pragma once

#include "cpu/registers.h"
#include "ops/reducers.h"

namespace pm {

// Neighbouring terms or totals.
using Doubles = Vector<f64, whole_vector_bytes / sizeof(f64)>;

// Twice as many. GCC would keep an array of them in memory.
template <class Half> struct Both {
    static constexpr int half = sizeof(Half) / sizeof(f64);
    Half low, high;

    PM_FN Both operator+(Both other) const { return {low + other.low, high + other.high}; }
    PM_FN Both operator*(Both other) const { return {low * other.low, high * other.high}; }
};

// Has the value computed by this point. GCC would load a whole block before it adds, and spill most of it.
PM_FN Doubles settled(Doubles value) {
#ifdef __x86_64__
    asm volatile("" : "+x"(value));
#endif
    return value;
}

constexpr int most_folded = 256;  // Blocks at a time.
constexpr int far_piece = 16384;  // Elements. Only a line that comes from main memory has pieces so long.
static_assert(interleaved_rows * far_piece <= most_folded * block_length);

// A strip of f64 whose rows are too short for the processor to follow is taken so many rows at a time, and fetched so
// many elements ahead.
constexpr int rows_in_strip = 4, lead_in_strip = 128;

// Folds of a block in halves, which give the sum or the product of its values or their squares.
template <bool Multiplies, bool Squares, class T> struct BlockFold {
    static constexpr auto join = [](auto a, auto b) PM_INLINE { return Multiplies ? a * b : a + b; };

    // One block that is in the cache.
    static __attribute__((noinline)) f64 staged(const T* x, i64 count) {
        const auto nothing = []() PM_INLINE {};
        return count == block_length ? whole(x, nothing) : partial(x, count, nothing);
    }

    // Each block of some lines, which are `gap` apart. Exactly `interleaved_rows` lines are taken abreast, and so
    // are the parts of one far piece.
    template <bool Several>
    static __attribute__((noinline)) void all(const T* x, u64 length, i64 lines, i64 gap, f64* totals) {
        if (!Several) lines = 1;
        constexpr int part = far_piece / interleaved_rows;
        if (Several && lines == 1 && length == far_piece) return abreast(x, part, part, totals, 1, part / block_length);
        if (lines == interleaved_rows) return abreast(x, length, gap, totals, lines, 1);
        for (i64 line = 0; line < lines; ++line, x += gap) {
            const T *start = x, *ahead = x + 2 * block_length;
            f64* next = totals + line;
            const auto fetch = [&]() PM_INLINE { __builtin_prefetch(ahead), ahead += in_cache_line; };
            for (i64 left = length / block_length; left > 0; --left, start += block_length, next += lines)
                *next = whole(start, fetch);
            if (const u64 rest = length % block_length) *next = partial(start, rest, fetch);
        }
    }

    // Joins what `all` left in pairs, into the first total of each line. It takes several lines at a time, and so
    // needs room for `Doubles` beyond the last.
    static PM_FN void join_blocks(f64* totals, i64 blocks, i64 lines) {
        constexpr int together = 8;
        if (blocks > 1) store(totals + blocks * lines, Doubles());
        for (; blocks > 1; blocks = ceil_div(blocks, together)) {
            for (i64 first = 0; first < blocks; first += together) {
                for (i64 line = 0; line < lines; line = opaque(line + lanes)) {
                    const f64* const from = totals + first * lines + line;
                    const auto total = [=](i64 block) PM_INLINE { return load_vector<Doubles>(from + block * lines); };
                    store(totals + first / together * lines + line, in_pairs<together>(blocks - first, total, join));
                }
            }
        }
    }

    // Sets `to` to `from` joined with some rows of neighbouring lines, which are folded in halves. If the next
    // ones lie `onward` from them, it reads ahead in each and on into the next.
    template <class... Row> static PM_FN void across(f64* to, const f64* from, i64 lines, i64 onward, Row... row) {
        constexpr int count = sizeof...(Row), half = count > 4 ? 4 : count > 2 ? 2 : 1;
        const T* rows[] = {row...};
        const auto take = [&](i64 line) PM_INLINE {
            const auto pair = [&](int first) PM_INLINE {
                const Doubles early = terms(rows[first] + line);
                return first + half < count ? with_terms(early, rows[first + half] + line) : early;
            };
            store(to + line, join(load<Doubles>(from + line), in_halves<half>(half, pair, join)));
        };
        i64 line = 0;
        if constexpr (count <= rows_in_strip && is_same<T, f64>) {
            for (; onward && line + in_cache_line <= lines; line = opaque(line + in_cache_line)) {
                const i64 ahead = line + lead_in_strip + (line + lead_in_strip < lines ? 0 : onward - lines);
                (__builtin_prefetch(row + ahead), ...);
                for (int at = 0; at < in_cache_line; at += lanes) take(line + at);
            }
        }
        for (; line + lanes <= lines; line = opaque(line + lanes)) take(line);
        for (; line < lines; line = opaque(line + 1)) {
            const auto leaf = [&](int at) PM_INLINE {
                const f64 value = rows[at][line];
                return Squares ? value * value : value;
            };
            to[line] = join(from[line], in_halves<count>(count, leaf, join));
        }
    }

private:
    static constexpr int lanes = sizeof(Doubles) / sizeof(f64), in_cache_line = cache_line / sizeof(T);

    // The processor reads ahead only where memory is touched in one sequence, which halving does not do. So these two
    // call `fetch` for each cache line's worth. A whole block is read as four sequences, one in each quarter.
    template <class Fetch> static PM_FN f64 whole(const T* x, Fetch fetch) {
        constexpr int half = block_length / 2, quarter = half / 2, kept = quarter / 2 / lanes;
        int done = 0;
        const auto pair = [&](const T* early) PM_INLINE {
            if (done % in_cache_line == 0) fetch();
            done += 2 * lanes;
            return settled(with_terms(terms(early), early + half));
        };
        Doubles totals[kept];
        _Pragma("GCC unroll 32")
        for (int at = 0; at < 2 * kept; ++at) {
            const Doubles first = pair(x + lanes * at), total = join(first, pair(x + lanes * at + quarter));
            totals[at % kept] = settled(at < kept ? total : join(totals[at - kept], total));
        }
        return folded(in_halves<kept>(kept, [&](int at) PM_INLINE { return totals[at]; }, join));
    }

    template <class Fetch> static PM_FN f64 partial(const T* x, u64 count, Fetch fetch) {
        using Row = Both<Both<Choose<lanes == 4, Doubles, Both<Doubles>>>>;
        constexpr int width = sizeof(Row) / sizeof(f64), half = block_length / width / 2;
        // The tree is the same from either end. Counted from the last, the row that is short is always leaf 0.
        const T* const end = x + count / width * width;
        const i64 rows = count / width + 1;
        const auto start_of = [=](int back) PM_INLINE {
            for (int done = 0; done < width; done += in_cache_line) fetch();
            return end - back * width;
        };
        const auto pair = [=](int back) PM_INLINE {
            const Row late = terms<Row>(start_of(back), back ? width : count % width);
            return back + half < rows ? with_terms(late, start_of(back + half)) : late;
        };
        return folded(in_halves<half>(rows, pair, join));
    }

    // Main memory delivers up to twice as fast when several distant lines are asked for in turn, a cache line each.
    // Widening f32 keeps the processor too busy to wait for what it touches, so those are fetched instead.
    static __attribute__((noinline)) void abreast(const T* x, i64 length, i64 gap, f64* totals, i64 between_blocks,
                                                  i64 between_lines) {
        for (i64 first = 0; first < length; first += block_length, totals += between_blocks) {
            const i64 count = smaller(block_length, length - first);
            if constexpr (is_same<T, f32>) while_fetching(x + first, count, gap, totals, between_lines);
            else in_sequence(x + first, count, gap, totals, between_lines);
        }
    }

    // With each line's block, a share of every line's next one is fetched.
    static PM_FN void while_fetching(const T* x, i64 count, i64 gap, f64* totals, i64 between_lines) {
        // A block that is not aligned ends in one more cache line.
        const T *const start = x + block_length + in_cache_line, *ahead = start;
        for (i64 line = 0; line < interleaved_rows; line = opaque(line + 1)) {
            int turn = 0;
            const auto fetch = [&]() PM_INLINE {
                __builtin_prefetch(ahead + turn * gap);
                if (++turn == interleaved_rows) turn = 0, ahead += in_cache_line;
            };
            if (count == block_length) {
                totals[line * between_lines] = whole(x + line * gap, fetch);
            } else {
                while (ahead < start + count * (line + 1) / interleaved_rows)
                    for (int each = 0; each < interleaved_rows; ++each) fetch();
                totals[line * between_lines] = staged(x + line * gap, count);
            }
        }
    }

    // The processor's own prefetcher is faster than any fetch, but follows only loads. So the first half of a block is
    // touched in sequence, and is read again beside the second.
    static PM_FN void in_sequence(const T* x, i64 count, i64 gap, f64* totals, i64 between_lines) {
        constexpr int half = block_length / 2, quarter = half / 2, kept = quarter / 2 / lanes;
        const auto in_turn = [&](u64 begin, u64 end, auto body) PM_INLINE {
            for (u64 at = begin; at < end; at = opaque(at + in_cache_line))
                for (int line = 0; line < interleaved_rows; ++line) body(x + line * gap + at, line, at / lanes);
        };
        const bool is_whole = count == block_length;
        in_turn(0, is_whole ? half : count, [](const T* at, int, u64) PM_INLINE { *(const volatile char*)at; });
        for (i64 line = 0; !is_whole && line < interleaved_rows; line = opaque(line + 1))
            totals[line * between_lines] = staged(x + line * gap, count);
        if (!is_whole) return;

        Doubles folds[interleaved_rows][2 * kept];
        const auto take = [&](u64 begin, u64 end, int halvings) PM_INLINE {
            in_turn(begin, end, [&](const T* first, int line, u64 place) PM_INLINE {
                for (int at = 0; at < in_cache_line / lanes; ++at) {
                    Doubles total = with_terms(terms(first + lanes * at), first + lanes * at + half);
                    Doubles* to = folds[line] + place + at;
                    for (int done = 0; done < halvings; ++done) total = join(*(to -= 2 * kept >> done), total);
                    *to = total;
                }
            });
        };
        take(0, quarter, 0), take(quarter, quarter * 3 / 2, 1), take(quarter * 3 / 2, half, 2);
        for (int line = 0; line < interleaved_rows; ++line) {
            const auto fold = [&](int at) PM_INLINE { return folds[line][at]; };
            totals[line * between_lines] = folded(in_halves<kept>(kept, fold, join));
        }
    }

    template <int... Lane> static PM_FN Doubles values(const T* at, Places<Lane...>) { return Doubles{at[Lane]...}; }
    template <int... Lane> static PM_FN Doubles values(const T* at, i64 left, Places<Lane...>) {
        return Doubles{(Lane < left ? at[Lane] : f64(Multiplies))...};
    }

    // If fewer are `left` than there are lanes, the others change no total.
    template <class V = Doubles> static PM_FN V terms(const T* at, i64 left = lanes) {
        if constexpr (is_same<V, Doubles>) {
            V value = V{} + f64(Multiplies);
            if (left >= lanes) value = values(at, PlacesIn<V>());
            else if (left > 0) value = values(at, left, PlacesIn<V>());
            return Squares ? value * value : value;
        } else {
            using Half = decltype(V::low);
            return {terms<Half>(at, left), terms<Half>(at + V::half, left - V::half)};
        }
    }

    static PM_FN Doubles with_terms(Doubles total, const T* at) {
        const Doubles value = values(at, PlacesIn<Doubles>());
        return Multiplies ? total * value : plus_product<T>(total, value, Squares ? value : Doubles{} + 1);
    }
    template <class Half> static PM_FN Both<Half> with_terms(Both<Half> total, const T* at) {
        return {with_terms(total.low, at), with_terms(total.high, at + total.half)};
    }

    static PM_FN f64 folded(Doubles total) { return fold_lanes<f64>(total, join); }
    template <class Half> static PM_FN f64 folded(Both<Half> total) { return folded(join(total.low, total.high)); }
};

// Whether `BlockFold` gives a reducer's totals.
template <class R, class T = typename R::Value>
constexpr bool folds_floats =
    is_float<T> && (multiplies<R> || is_same<R, PlainSum<T>> || is_same<R, Sum<T>> || is_same<R, Mean<T>> ||
                    is_same<R, Norm<T>>);

template <class R, class T = typename R::Value> using BlockFoldOf = BlockFold<multiplies<R>, is_same<R, Norm<T>>, T>;

template <class T> PM_FN f64 sum_of(const T* x, i64 count) { return BlockFold<false, false, T>::staged(x, count); }

}  // namespace pm
