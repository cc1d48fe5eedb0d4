// Sums and products of blocks of floats on the CPU, folded in halves in explicit SIMD.
#pragma once

#include "cpu/vectors.h"
#include "ops/reducers.h"

namespace pm {

// Has the value computed by this point. GCC would load a whole block before it adds, and spill most of it.
PM_FN Wide settled(Wide value) {
#ifdef __AVX__
    asm volatile("" : "+x"(value));
#endif
    return value;
}

constexpr int most_folded = 256;  // Blocks at a time.
constexpr int far_piece = 16384;  // Elements. Only a line that comes from main memory has pieces so long.
static_assert(interleaved_rows * far_piece <= most_folded * block_length);

// Folds of a block in halves, which give the sum or the product of its values or their squares.
template <bool Multiplies, bool Squares, class T> struct BlockFold {
    static constexpr auto join = [](auto a, auto b) PM_INLINE { return Multiplies ? a * b : a + b; };

    // One block that is in the cache.
    static __attribute__((noinline)) f64 staged(const T* x, i64 count) {
        return fold_lanes<f64>(count == block_length ? whole<false>(x) : partial<false>(x, count), join);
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
            const T* start = x;
            f64* next = totals + line;
            for (i64 left = length / block_length; left > 0; --left, start += block_length, next += lines)
                *next = fold_lanes<f64>(whole<true>(start), join);
            if (const u64 rest = length % block_length) *next = fold_lanes<f64>(partial<true>(start, rest), join);
        }
    }

    // Sets `to` to `from` joined with some rows of neighbouring lines, which are folded in halves.
    template <class... Row> static PM_FN void across(f64* to, const f64* from, i64 lines, Row... row) {
        constexpr int count = sizeof...(Row), half = count > 4 ? 4 : count > 2 ? 2 : 1;
        const T* rows[] = {row...};
        i64 line = 0;
        for (; line + 4 <= lines; line = opaque(line + 4)) {
            const auto pair = [&](int first) PM_INLINE {
                const Wide early = four(rows[first] + line, 4);
                return first + half < count ? with_four(early, rows[first + half] + line) : early;
            };
            store(to + line, join(load<Wide>(from + line), in_halves<half>(half, pair, join)));
        }
        for (; line < lines; line = opaque(line + 1)) {
            const auto leaf = [&](int at) PM_INLINE {
                const f64 value = rows[at][line];
                return Squares ? value * value : value;
            };
            to[line] = join(from[line], in_halves<count>(count, leaf, join));
        }
    }

private:
    // The processor reads ahead only where memory is touched in sequence, which halving does not do. So if it
    // `Fetches`, it asks for the next block meanwhile.
    template <bool Fetches> static PM_FN Wide whole(const T* x) {
        constexpr int pairs = block_length / 8, in_cache_line = cache_line / sizeof(T);
        int done = 0;
        const auto pair = [&](int first) PM_INLINE {
            if (Fetches && done % in_cache_line == 0) __builtin_prefetch(x + block_length + done);
            done += 8;
            return settled(with_four(four(x + 4 * first, 4), x + 4 * (first + pairs)));
        };
        return in_halves<pairs>(pairs, pair, join);
    }

    template <bool Fetches> static PM_FN Wide partial(const T* x, u64 count) {
        struct Row { Wide a, b, c, d; };
        constexpr int width = sizeof(Row) / sizeof(f64);
        const auto row = [=](const T* at, i64 left) PM_INLINE {
            if (Fetches) Run<const T, Step::unit>{at}.prefetch(block_length, width);
            return Row{four(at, left), four(at + 4, left - 4), four(at + 8, left - 8), four(at + 12, left - 12)};
        };
        const auto join_rows = [=](Row p, Row q) PM_INLINE {
            return Row{join(p.a, q.a), join(p.b, q.b), join(p.c, q.c), join(p.d, q.d)};
        };
        // The tree is the same from either end. Counted from the last, the row that is short is always leaf 0.
        const T* const end = x + count / width * width;
        const auto leaf = [=](int back) PM_INLINE { return row(end - back * width, back ? width : count % width); };
        Row total = in_halves<block_length / width>(count / width + 1, leaf, join_rows);
        return join(join(total.a, total.c), join(total.b, total.d));
    }

    // Main memory delivers up to twice as fast when several distant lines are asked for in turn, a cache line each.
    // So before each line's block, a share of every line's next one is fetched.
    static PM_FN void abreast(const T* x, i64 length, i64 gap, f64* totals, i64 between_blocks, i64 between_lines) {
        for (i64 first = 0; first < length; first += block_length, totals += between_blocks) {
            const i64 count = smaller(block_length, length - first);
            for (i64 line = 0, at = 0; line < interleaved_rows; line = opaque(line + 1)) {
                for (; at * interleaved_rows < count * (line + 1); at += cache_line / sizeof(T)) {
                    for (int each = 0; each < interleaved_rows; ++each)
                        __builtin_prefetch(x + each * gap + first + block_length + at);
                }
                totals[line * between_lines] = staged(x + line * gap + first, count);
            }
        }
    }

    static PM_FN Wide four(const T* at, i64 left) {
        constexpr f64 nothing = Multiplies;
        Wide value = Wide{} + nothing;
        if (left >= 4) value = widened(at, Wide());
        else if (left > 0) value = Wide{at[0], left > 1 ? at[1] : nothing, left > 2 ? at[2] : nothing, nothing};
        return Squares ? value * value : value;
    }

    static PM_FN Wide with_four(Wide total, const T* at) {
#if defined(__x86_64__) && defined(__FMA__)
        // The product is exact. This spares the units that add, which on AMD's processors also widen.
        if constexpr (is_same<T, f32> && !Multiplies) {
            const Wide value = widened(at, Wide());
            asm("vfmadd231pd %2, %1, %0" : "+x"(total) : "x"(value), "x"(Squares ? value : Wide{} + 1));
            return total;
        }
#endif
        return join(total, four(at, 4));
    }
};

// Whether `BlockFold` gives a reducer's totals.
template <class R, class T = typename R::Value>
constexpr bool folds_floats =
    is_float<T> && (multiplies<R> || is_same<R, PlainSum<T>> || is_same<R, Sum<T>> || is_same<R, Mean<T>> ||
                    is_same<R, Norm<T>>);

template <class R, class T = typename R::Value> using BlockFoldOf = BlockFold<multiplies<R>, is_same<R, Norm<T>>, T>;

template <class T> PM_FN f64 sum_of(const T* x, i64 count) { return BlockFold<false, false, T>::staged(x, count); }

}  // namespace pm
