// Fused programs with reductions on the GPU. Lines that are `Resident` fit in their teams' registers and are
// read once. Others are read again for each phase, from cache if they fit there.
#pragma once

#include "ops/fused.h"
#include "gpu/lines.cuh"
#include "gpu/operands.cuh"

namespace pm {

// `Access::row` moves whole packs, `fixed` one element for a pack, and `each` one element for a whole line.
template <class T, Access A, bool Written, int KeptRank, int ReducedRank> struct LineArray {
    using Element = Stored<T>;
    Element* data;
    Strides<KeptRank> kept;
    Strides<ReducedRank> reduced;

    template <class Place> PM_FN Element& of_line(const Place& place) const {
        return data[kept.offset(place)];
    }

    // One thread's share of the array.
    template <class L> struct Held {
        using Whole = Pack<Element, L::width>;
        const LineArray& array;
        Element* first;
        Whole packs[A == Access::each ? 1 : L::depth];

        PM_FN Element& at(int pack, int line, int step) {
            return A == Access::each ? packs[0].at[line]
                                     : packs[pack].at[A == Access::fixed ? 0 : line + step];
        }

        template <bool Storing> PM_FN void move_elements(const L& lines, const Span<L>& span) {
            if constexpr (A != Access::each && Storing == Written) {
                PM_UNROLL
                for (int pack = 0; pack < L::depth; ++pack) {
                    if (pack >= span.packs) continue;
                    Element* const place = first + array.reduced.offset(span.locate(lines, pack));
                    if constexpr (Storing) *(Whole*)place = packs[pack];
                    else if constexpr (A == Access::fixed) packs[pack].at[0] = *place;
                    else packs[pack] = *(const Whole*)place;
                }
            }
        }

        template <bool Storing> PM_FN void move_lines() {
            if constexpr (A == Access::each && Storing == Written) {
                PM_UNROLL
                for (int line = 0; line < L::lines_each; ++line) {
                    if constexpr (Storing) first[line * array.kept.of[0]] = packs[0].at[line];
                    else packs[0].at[line] = first[line * array.kept.of[0]];
                }
            }
        }
    };

    template <class L, class Place> PM_FN Held<L> hold(const Place& place) const {
        return {*this, &of_line(place), {}};
    }
};

template <class T> struct LineScalar {
    Word<T> word;

    template <class Place> PM_FN Stored<T> of_line(const Place&) const { return word.value; }
    template <class L, class Place> PM_FN LineScalar hold(const Place&) const { return *this; }
    PM_FN Stored<T> at(int, int, int) const { return word.value; }
    template <bool Storing, class L> PM_FN void move_elements(const L&, const Span<L>&) {}
    template <bool Storing> PM_FN void move_lines() {}
};

enum class Walking { resident, streaming, cut };

template <int Number, Walking How, class F, class L, class... Held>
PM_FN void run_phases(F& f, const L& lines, const typename L::Seat& seat, void* partials, Held&... held) {
    using R = ReducerOf<F, Number>;
    using State = typename R::State;
    State states[L::lines_each];
    PM_UNROLL
    for (int line = 0; line < L::lines_each; ++line) states[line] = R::empty();

    for (auto begin = seat.begin; begin < seat.end; begin += Span<L>::stretch(seat)) {
        const Span<L> span(seat, begin);
        if constexpr (How != Walking::resident) (held.template move_elements<false>(lines, span), ...);
        if (span.packs == 0) break;
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line) {
            take_piece<R>(states[line], span.packs * L::run, [&](auto visit) {
                span.for_each([&](int pack, int step) {
                    visit((typename R::Value)f.term(Phase<Number>(), line, held.at(pack, line, step)...), 0);
                });
            });
        }
        if constexpr (How == Walking::resident) break;
    }

    PM_UNROLL
    for (int line = 0; line < L::lines_each; ++line) {
        const State state = seat.team.template join_all<How != Walking::cut>(states[line], Merging<R>());
        if constexpr (How != Walking::cut) {
            f.settle(Phase<Number>(), line, state, lines.length, held.at(0, line, 0)...);
        } else if (seat.has_line && seat.member == 0) {
            ((State*)partials)[(seat.line + line) * lines.segments + seat.segment] = state;
        }
    }
    if constexpr (Number + 1 < F::phases) run_phases<Number + 1, How>(f, lines, seat, partials, held...);
}

template <class F, Walking How, class L, class... Held>
PM_FN void run_fused_job(const L& lines, const typename L::Seat& seat, void* partials, Held... held) {
    F f;
    // A thread without a line was seated at the first, which its own team may be writing.
    if (seat.has_line) (held.template move_lines<false>(), ...);
    if constexpr (How == Walking::resident)
        (held.template move_elements<false>(lines, Span<L>(seat, seat.begin)), ...);
    PM_UNROLL
    for (int line = 0; line < L::lines_each; ++line) f.start(line, held.at(0, line, 0)...);
    run_phases<0, How>(f, lines, seat, partials, held...);

    for (auto begin = seat.begin; F::writes_elements && begin < seat.end; begin += Span<L>::stretch(seat)) {
        const Span<L> span(seat, begin);
        if constexpr (How != Walking::resident) (held.template move_elements<false>(lines, span), ...);
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line)
            span.for_each([&](int pack, int step) { f.write_elements(line, held.at(pack, line, step)...); });
        (held.template move_elements<true>(lines, span), ...);
        if constexpr (How == Walking::resident) break;
    }

    // The first member may overwrite what the others have read, and shuffles alone do not order memory.
    __syncwarp();
    if (How != Walking::cut && seat.has_line && seat.member == 0) {
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line) f.write_lines(line, held.at(0, line, 0)...);
        (held.template move_lines<true>(), ...);
    }
}

// `partials` is used only if the lines are cut.
template <template <int> class Program, Walking How, class L, class... Operand>
PM_FN void fused_lines(const L& lines, void* partials, const Operand&... operand) {
    for (i64 job = blockIdx.x; job < lines.jobs; job += gridDim.x) {
        const auto seat = lines.seat(job);
        const auto place = lines.kept.locate(seat.has_line ? seat.line : 0);
        run_fused_job<Program<L::lines_each>, How>(lines, seat, partials, operand.template hold<L>(place)...);
    }
}

template <class F, class State, class... Value>
PM_FN void finish_line(State state, i64 length, Value&&... values) {
    F f;
    f.start(0, values...);
    f.settle(Phase<0>(), 0, state, length, values...);
    f.write_lines(0, values...);
}

// The second kernel for lines that are cut.
template <template <int> class Program, class L, class... Operand>
PM_FN void fused_segments(const L& lines, void* partials, const Operand&... operand) {
    using R = ReducerOf<Program<1>, 0>;
    merge_segments<R>(lines, (const typename R::State*)partials, [&](i64 line, typename R::State state) {
        const auto place = lines.kept.locate((typename L::Index)line);
        finish_line<Program<1>>(state, lines.length, operand.of_line(place)...);
    });
}

}  // namespace pm
