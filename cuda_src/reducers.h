// What each reduction and scan computes, apart from how a processor walks the data.
//
// A kernel cuts a line into pieces that fit in cache or registers, sums up each piece in a `State`, and
// merges the states in an order that depends on the shape alone. A piece takes one or two passes:
//
//   1. If `has_pivot`, fold the values with `widen`, from `no_pivot()`, and `settle` the outcome.
//   2. Fold each value's `term` with `join`, from `no_total()`.
//
// So an op that needs the peak or the mean first still reads main memory once.
#pragma once

#include "functions.h"

namespace pm {

// The base of reducers that need one pass. `Fold` supplies `no_total` and `join`.
template <class Fold, class ValueType, class TotalType> struct OnePass {
    using Value = ValueType;
    using Pivot = bool;
    using Total = TotalType;
    using State = Total;
    static constexpr bool has_pivot = false;

    static PM_FN Total term(Value x, Pivot, i64) { return (Total)x; }
    static PM_FN State summary(Pivot, Total total, i64) { return total; }
    static PM_FN State empty() { return Fold::no_total(); }
    static PM_FN State merge(State a, State b) { return Fold::join(a, b); }
    static PM_FN Value finish(State state, i64, f64) { return (Value)state; }
};

template <class T> using Accumulator = Choose<is_float<T>, f64, u64>;

template <class T> struct Sum : OnePass<Sum<T>, T, Accumulator<T>> {
    static PM_FN Accumulator<T> no_total() { return 0; }
    static PM_FN Accumulator<T> join(Accumulator<T> a, Accumulator<T> b) { return a + b; }
};

template <class T> struct Mean : Sum<T> {
    static PM_FN T finish(f64 total, i64 count, f64) { return (T)(total / (f64)count); }
};

template <class T> struct Norm : Sum<T> {
    static PM_FN f64 term(T x, bool, i64) { return (f64)x * (f64)x; }
    static PM_FN T finish(f64 total, i64, f64) { return (T)sqrt(total); }
};

template <class T> struct Highest {
    using Value = T;
    static PM_FN T worst() { return lowest<T>(); }
    static PM_FN T best(T a, T b) { return maximum(a, b); }
    static PM_FN bool beats(T a, T b) { return (a > b) | isnan(a); }
};

template <class T> struct Lowest {
    using Value = T;
    static PM_FN T worst() { return highest<T>(); }
    static PM_FN T best(T a, T b) { return minimum(a, b); }
    static PM_FN bool beats(T a, T b) { return (a < b) | isnan(a); }
};

template <class Ranking, class T = typename Ranking::Value>
struct Extreme : OnePass<Extreme<Ranking, T>, T, Stored<T>> {
    static PM_FN Stored<T> no_total() { return Ranking::worst(); }
    static PM_FN Stored<T> join(Stored<T> a, Stored<T> b) { return Ranking::best(a, b); }
};

// How far indices reach into an axis, from whichever end they count.
template <class T> struct Reach : Extreme<Highest<u64>> {
    using Value = T;
    static PM_FN u64 term(T index, bool, i64) { return is_negative(index) ? ~(u64)index : (u64)index; }
};

// argmin and argmax: find the extreme, then the first position that holds it.
template <class Ranking, class Index> struct Position {
    using Value = typename Ranking::Value;
    using Pivot = Stored<Value>;
    using Total = Index;
    struct State { Pivot extreme; Index position; };
    static constexpr bool has_pivot = true;

    static PM_FN Pivot no_pivot() { return Ranking::worst(); }
    static PM_FN Pivot widen(Pivot a, Pivot b) { return Ranking::beats(a, b) ? a : b; }
    static PM_FN Pivot settle(Pivot extreme, i64, const State&) { return extreme; }
    static PM_FN Index no_total() { return highest<Index>(); }
    static PM_FN Index join(Index a, Index b) { return a < b ? a : b; }
    static PM_FN Index term(Value x, Pivot extreme, Index position) {
        return ((Pivot)x == extreme) | isnan(x) ? position : no_total();
    }
    static PM_FN State summary(Pivot extreme, Index position, i64) { return {extreme, position}; }
    static PM_FN State empty() { return {no_pivot(), no_total()}; }
    static PM_FN State merge(State a, State b) {
        const Pivot extreme = widen(a.extreme, b.extreme);
        return {extreme, join(term(a.extreme, extreme, a.position), term(b.extreme, extreme, b.position))};
    }
    static PM_FN i64 finish(State state, i64, f64) { return state.position; }
    // Whether later positions with this extreme could change the state.
    static PM_FN bool may_improve(State state, Pivot extreme) {
        return Ranking::beats(extreme, state.extreme);
    }
};

template <class R> constexpr bool is_search = false;
template <class Ranking, class Index> constexpr bool is_search<Position<Ranking, Index>> = true;

// Deviations are taken from a centre near the mean. Their plain sum is kept beside the sum of their squares,
// so the centre need not be exact, and data far from 0 loses no digits.
template <class T> struct Variance {
    using Value = T;
    using Pivot = T;
    struct Total { f64 plain, squared; };
    struct State { f64 centre, count; Total deviations; };
    static constexpr bool has_pivot = true;

    // Sums in f64 have digits to spare for f32 data, so any of its values serves as a lasting centre.
    static constexpr bool is_roomy = is_same<T, f32>;
    static PM_FN T no_pivot() { return is_roomy ? lowest<T>() : 0; }
    static PM_FN T widen(T a, T b) { return is_roomy ? (a > b ? a : b) : a + b; }
    static PM_FN T settle(T folded, i64 count, const State& so_far) {
        return !is_roomy ? folded / (T)count : so_far.count == 0 ? folded : (T)so_far.centre;
    }
    static PM_FN Total no_total() { return {0, 0}; }
    static PM_FN Total join(Total a, Total b) { return {a.plain + b.plain, a.squared + b.squared}; }
    static PM_FN Total term(T x, f64 centre, i64) { return {x - centre, (x - centre) * (x - centre)}; }
    static PM_FN State summary(f64 centre, Total total, i64 count) { return {centre, (f64)count, total}; }
    static PM_FN State empty() { return {0, 0, no_total()}; }

    static PM_FN Total about(f64 centre, State state) {
        const f64 shift = state.centre - centre, plain = fma(state.count, shift, state.deviations.plain);
        return {plain, fma(shift, state.deviations.plain + plain, state.deviations.squared)};
    }
    static PM_FN State merge(State a, State b) {
        if (a.count == 0) return b;
        if (b.count == 0) return a;
        const f64 count = a.count + b.count;
        if (a.centre == b.centre) return {a.centre, count, join(a.deviations, b.deviations)};
        const f64 centre = fma(b.centre - a.centre, (f64)((f32)b.count / (f32)count), a.centre);
        return {centre, count, join(about(centre, a), about(centre, b))};
    }
    static PM_FN f64 variance(State state, f64 ddof) {
        const f64 squares =
            state.deviations.squared - state.deviations.plain * state.deviations.plain / state.count;
        return maximum(squares, 0.0) / maximum(state.count - ddof, 0.0);
    }
    static PM_FN T finish(State state, i64, f64 ddof) { return (T)variance(state, ddof); }
};

template <class T> struct Deviation : Variance<T> {
    static PM_FN T finish(typename Variance<T>::State state, i64, f64 ddof) {
        return (T)sqrt(Variance<T>::variance(state, ddof));
    }
};

// The largest value but for NaN, which is cheaper to find, and is enough to shift exponentials by.
template <class T> struct Peak : OnePass<Peak<T>, T, T> {
    static PM_FN T no_total() { return lowest<T>(); }
    static PM_FN T join(T a, T b) { return b > a ? b : a; }
};

// An infinite peak less itself would be NaN.
template <class T> PM_FN T shifted(T x, T peak) { return x == peak ? T(0) : x - peak; }

// What a softmax's weights are divided by. A line of -inf has no probability to share, and +inf has no share.
PM_FN f64 softmax_divisor(f64 peak, f64 total) {
    return isfinite(peak) ? total : peak < 0 ? total * infinity<f64>() : quiet_nan<f64>();
}

// The peak passes over NaN, which is cheaper; the NaN then reaches the total through its own term.
template <class T> struct LogSumExp {
    using Value = T;
    using Pivot = T;
    using Total = f64;
    struct State { T peak; f64 total; };
    static constexpr bool has_pivot = true;

    static PM_FN T no_pivot() { return lowest<T>(); }
    static PM_FN T widen(T a, T b) { return b > a ? b : a; }
    // Keeping the peak so far spares most merges their exp.
    static PM_FN T settle(T peak, i64, const State& so_far) { return widen(so_far.peak, peak); }
    static PM_FN f64 no_total() { return 0; }
    static PM_FN f64 join(f64 a, f64 b) { return a + b; }
    static PM_FN T weight(T x, T peak) { return detail::exp_of_nonpositive(shifted(x, peak)); }
    static PM_FN f64 term(T x, T peak, i64) { return weight(x, peak); }
    static PM_FN State summary(T peak, f64 total, i64) { return {peak, total}; }
    static PM_FN State empty() { return {no_pivot(), 0}; }
    static PM_FN State merge(State a, State b) {
        const State high = b.peak > a.peak ? b : a, low = b.peak > a.peak ? a : b;
        if (low.peak == high.peak || low.total == 0) return {high.peak, high.total + low.total};
        return {high.peak, high.total + low.total * detail::exp_of_nonpositive((f64)low.peak - high.peak)};
    }
    static PM_FN T finish(State state, i64, f64) { return (T)(state.peak + log(state.total)); }
};

// Scans. `is_running` ones emit the total so far. The others reduce the line to a `scale`, and then `emit`
// each element from its value, its weight and that scale.
template <class T> struct RunningSum : Sum<T> {
    static constexpr bool is_running = true;
};

template <class T> struct Softmax : LogSumExp<T> {
    static constexpr bool is_running = false, emits_weight = true;
    static PM_FN T scale(typename LogSumExp<T>::State state) {
        return (T)(1 / softmax_divisor(state.peak, state.total));
    }
    static PM_FN T emit(T, T weight, T, T scale) { return weight * scale; }
};

template <class T> struct LogSoftmax : LogSumExp<T> {
    static constexpr bool is_running = false, emits_weight = false;
    static PM_FN T scale(typename LogSumExp<T>::State state) {
        return (T)log(softmax_divisor(state.peak, state.total));
    }
    static PM_FN T emit(T x, T, T peak, T scale) { return shifted(x, peak) - scale; }
};

// The scratch memory that the backends set aside for one state.
constexpr int state_bytes = 32;

}  // namespace pm
