// The widest vector register, holding real or complex numbers. No result depends on its width.
#pragma once

#include "cpu/vectors.h"

namespace pm {

// For loops that want 32 bytes. GCC keeps a vector that outgrows a register in memory, and compares it lane by lane.
constexpr int whole_vector_bytes = register_bytes < 32 ? register_bytes : 32;

template <class T> constexpr int parts_in = is_complex<T> ? 2 : 1;
template <class T> constexpr int lanes_of = register_bytes / sizeof(T);
template <class T> using Register = Vector<Real<T>, register_bytes / sizeof(Real<T>)>;

// After `load`, GCC takes the bytes for an integer, and may pass them through the stack.
template <class V> PM_FN V load_vector(const void* from) {
    struct __attribute__((packed, may_alias)) Unaligned { V value; };
    return ((const Unaligned*)from)->value;
}
template <class T> PM_FN Register<T> load_register(const T* from) { return load_vector<Register<T>>(from); }

template <int... I> struct Places {};
template <int Count, int... I> struct CountUp : CountUp<Count - 1, Count - 1, I...> {};
template <int... I> struct CountUp<0, I...> { using Type = Places<I...>; };
template <class V> using PlacesIn = typename CountUp<sizeof(V) / sizeof(V{}[0])>::Type;

// Place i takes place `Rule::from(i, count)` of `a` and `b` laid end to end.
template <class Rule, class V, int... I> PM_FN V shuffled(V a, V b, Places<I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Rule::from(I, sizeof...(I))...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Rule::from(I, sizeof...(I))...});
#endif
}
template <class Rule, class V> PM_FN V shuffled(V a, V b) { return shuffled<Rule>(a, b, PlacesIn<V>()); }

// Takes turns between one half of `a` and of `b`, `Unit` places at a time, within each group of `Side` units.
template <int Side, int Unit, int Half> struct Interleaving {
    static constexpr int from(int place, int count) {
        const int unit = place / Unit, within = unit % Side;
        return within % 2 * count + (unit - within + Half * (Side / 2) + within / 2) * Unit + place % Unit;
    }
};

// Transposes each square of units that `Side` vectors make.
template <int Side, int Unit, class V> PM_FN void transpose_units(V* vectors) {
    for (int done = 1; done < Side; done *= 2) {
        V mixed[Side];
        for (int pair = 0; pair < Side / 2; ++pair) {
            const V a = vectors[pair], b = vectors[pair + Side / 2];
            mixed[2 * pair] = shuffled<Interleaving<Side, Unit, 0>>(a, b);
            mixed[2 * pair + 1] = shuffled<Interleaving<Side, Unit, 1>>(a, b);
        }
        for (int at = 0; at < Side; ++at) vectors[at] = mixed[at];
    }
}

template <class V, int... I> PM_FN auto end_to_end(V a, V b, Places<I...>) {
    using Both = Vector<Choose<sizeof a[0] == 4, f32, f64>, 2 * sizeof...(I)>;
#if __has_builtin(__builtin_shufflevector)
    return Both(__builtin_shufflevector(a, b, I..., (I + sizeof...(I))...));
#else
    return Both{a[I]..., b[I]...};
#endif
}

// Compilers do not reliably vectorise the loop, and the intrinsics' headers take long to compile.
template <class V> PM_FN V fused_multiply_add(V a, V b, V c) {
#if defined(__x86_64__) && defined(__FMA__)
    if constexpr (sizeof a[0] == 4) asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    else asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
#elif defined(__aarch64__)
    if constexpr (sizeof a[0] == 4) asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    else asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
#else
    for (int place = 0; place < int(sizeof c / sizeof c[0]); ++place) c[place] = fma(a[place], b[place], c[place]);
#endif
    return c;
}

// `total + a * b`, for factors that were widened from `T`. The product of two f32 is exact, so fusing changes no bit.
// It spares the units that add, which on AMD's processors also widen.
template <class T, class V> PM_FN V plus_product(V total, V a, V b) {
#if defined(__x86_64__) && defined(__FMA__)
    if constexpr (is_same<T, f32> && is_same<V, Wide>) return fused_multiply_add(a, b, total);
#endif
    return total + a * b;
}

// Processors shuffle cheaply only within pieces of 16 bytes, so each of those is loaded straight into its place.
template <class T> constexpr int in_piece = 16 / sizeof(T);

template <class T, int Count, class Line> PM_FN auto load_pieces(int lane, const Line& line) {
    using Piece = Vector<Real<T>, in_piece<Real<T>>>;
    if constexpr (Count == 1) {
        return load_vector<Piece>(line(lane));
#ifdef __AVX__
    } else if constexpr (Count == 2) {  // GCC would take the slower form, which inserts from a register.
        Vector<Real<T>> both;
        asm("vinsertf128 $1, %2, %t1, %0"
            : "=x"(both)
            : "x"(load_vector<Piece>(line(lane))), "m"(*(const Piece*)line(lane + in_piece<T>)));
        return both;
#endif
    } else {
        auto low = load_pieces<T, Count / 2>(lane, line);
        auto high = load_pieces<T, Count / 2>(lane + Count / 2 * in_piece<T>, line);
        return end_to_end(low, high, PlacesIn<decltype(low)>());
    }
}

// Fills a register for each of the `in_piece` elements at `line(lane)`.
template <class T, class Line> PM_FN void load_transposed(Register<T>* steps, const Line& line) {
    for (int at = 0; at < in_piece<T>; ++at) steps[at] = load_pieces<T, register_bytes / 16>(at, line);
    transpose_units<in_piece<T>, parts_in<T>>(steps);
}

// One line of a matrix for each lane. Lanes beyond `count` repeat the last line.
template <class T> struct LinesInLanes {
    using V = Register<T>;
    static constexpr int side = lanes_of<T>;

    const T* lines[lanes_of<T>];

    PM_FN void point(const T* first, i64 stride, i64 from, i64 count) {
        for (int lane = 0; lane < lanes_of<T>; ++lane) lines[lane] = first + smaller(from + lane, count - 1) * stride;
    }

    PM_FN V gathered(i64 offset) const { return gathered(offset, PlacesIn<V>()); }

    // The same for the `Count` offsets from this one on, which are whole pieces.
    template <int Count> PM_FN void transposed(i64 offset, V (&steps)[Count]) const {
        for (int first = 0; first < Count; first += in_piece<T>)
            load_transposed<T>(steps + first, [&](int lane) PM_INLINE { return lines[lane] + offset + first; });
    }

private:
    template <int... I> PM_FN V gathered(i64 offset, Places<I...>) const {
        return V{((const Real<T>*)(lines[I / parts_in<T>] + offset))[I % parts_in<T>]...};
    }
};

}  // namespace pm
