// How reductions and scans walk their lines on the GPU.
//
// Each line has a team. "Along", a team's members are neighbouring threads, and a pack holds neighbouring
// elements of one line. "Across", neighbouring threads take neighbouring lines, and a pack holds one element
// of each of `Width` lines. Either way a warp reads neighbouring addresses. When lines are too few to fill
// the GPU, they are cut into segments, whose states a second kernel merges.
#pragma once

#include "gpu/team.cuh"
#include "ops/reducers.h"

namespace pm {

template <class IndexType, int KeptRank, int ReducedRank, bool Along, int Threads, int Width, int Depth>
struct Lines {
    using Index = IndexType;
    static constexpr int threads = Threads, width = Width, depth = Depth;
    static constexpr int lines_each = Along ? 1 : Width;  // Lines for each thread.
    static constexpr int run = Along ? Width : 1;         // Elements of one line in a pack.

    i64 count, length, members_log2, teams_log2, segments, segment_length, jobs, mergers_log2;
    Extents<2> job_extents;  // Blocks of lines, then segments.
    Extents<KeptRank> kept;
    Strides<KeptRank> kept_source, kept_target;
    Extents<ReducedRank> reduced;
    Strides<ReducedRank> reduced_source, reduced_target;  // For a reduction, the second counts positions.

    // A thread's slice of one job of its block.
    struct Slice {
        Team<Threads> team;
        Index members, member, line, segment, begin, end, source, target;
        bool has_line;
    };

    PM_FN Slice slice(i64 job) const {
        const u32 members = 1u << (u32)members_log2, teams = 1u << (u32)teams_log2;
        const u32 member = Along ? threadIdx.x & (members - 1) : threadIdx.x >> (u32)teams_log2;
        const u32 team = Along ? threadIdx.x >> (u32)members_log2 : threadIdx.x & (teams - 1);
        const auto part = job_extents.locate((Index)job);
        const Index line = (part.at[0] * (Index)teams + (Index)team) * lines_each;
        const Index begin = part.at[1] * (Index)segment_length;
        const bool has_line = line < (Index)count;
        const auto place = kept.locate(has_line ? line : 0);
        // NVRTC 13.0 crashes on a choice between two whole teams here.
        return {{Along ? 1 : teams, Along ? members : Threads},
                (Index)members, (Index)member, line, part.at[1], begin,
                begin + smaller((Index)segment_length, (Index)length - begin),
                kept_source.offset(place), kept_target.offset(place), has_line};
    }
};

// The elements that one thread takes at a time: up to `depth` packs. Packs are striped over the members,
// unless the span is `Blocked`, which a running sum needs.
template <class L, bool Blocked = false> struct Span {
    using Index = typename L::Index;
    Index first, gap;
    int packs = 0;

    PM_FN Span(const typename L::Slice& slice, Index begin)
        : first(begin + slice.member * (Blocked ? L::depth * L::run : L::run)),
          gap(Blocked ? L::run : slice.members * L::run) {
        PM_UNROLL
        for (int pack = 0; pack < L::depth; ++pack) packs += slice.has_line && first + pack * gap < slice.end;
    }

    static PM_FN Index tile_length(const typename L::Slice& slice) {
        return slice.members * (L::depth * L::run);
    }
    PM_FN auto locate(const L& lines, int pack) const { return lines.reduced.locate(first + pack * gap); }

    // Calls `visit(pack, step)` for the elements of one line, in order.
    template <class Visit> PM_FN void for_each(Visit visit) const {
        PM_UNROLL
        for (int pack = 0; pack < L::depth; ++pack) {
            if (pack >= packs) continue;
            PM_UNROLL
            for (int step = 0; step < L::run; ++step) visit(pack, step);
        }
    }
};

template <class R> struct Merging {
    PM_FN typename R::State operator()(typename R::State a, typename R::State b) const {
        return R::merge(a, b);
    }
};

// A span's values.
template <class L, class Value, bool Blocked = false> struct Tile : Span<L, Blocked> {
    using Index = typename L::Index;
    using Span<L, Blocked>::packs;
    Stored<Value> values[L::depth][L::width];

    PM_FN Tile(const typename L::Slice& slice, Index begin) : Span<L, Blocked>(slice, begin) {}

    template <class Source>
    PM_FN void load(const L& lines, const typename L::Slice& slice, const Stored<Source>* source) {
        Pack<Stored<Source>, L::width> loaded[L::depth] = {};
        PM_UNROLL
        for (int pack = 0; pack < L::depth; ++pack) {
            if (pack >= packs) continue;
            const Index offset = lines.reduced_source.offset(this->locate(lines, pack));
            loaded[pack] = *(const Pack<Stored<Source>, L::width>*)(source + (slice.source + offset));
        }
        PM_UNROLL
        for (int pack = 0; pack < L::depth; ++pack) {
            PM_UNROLL
            for (int lane = 0; lane < L::width; ++lane)
                values[pack][lane] = (Value)(Source)loaded[pack].at[lane];
        }
    }

    template <class Target>
    PM_FN void store(const L& lines, const typename L::Slice& slice, Stored<Target>* target) const {
        PM_UNROLL
        for (int pack = 0; pack < L::depth; ++pack) {
            if (pack >= packs) continue;
            Pack<Stored<Target>, L::width> result;
            PM_UNROLL
            for (int lane = 0; lane < L::width; ++lane)
                result.at[lane] = cast<Target>((Value)values[pack][lane]);
            *(Pack<Stored<Target>, L::width>*)(target + (slice.target + place(lines, pack))) = result;
        }
    }

    // A pack's offset within its line in the target, or for a reduction its position in the line.
    PM_FN Index place(const L& lines, int pack) const {
        return lines.reduced_target.offset(this->locate(lines, pack));
    }

    // Calls `visit(value, pack, step)` for the elements of the thread's line number `line`, in order.
    template <class Visit> PM_FN void for_each(int line, Visit visit) {
        Span<L, Blocked>::for_each([&](int pack, int step) { visit(values[pack][line + step], pack, step); });
    }
};

// Merges `count` values that a thread holds into `state`. `for_each(visit)` gives each, and its position.
template <class R, class ForEach>
PM_FN void merge_piece(typename R::State& state, int count, const ForEach& for_each) {
    const auto for_each_value = [&](auto visit) { for_each([&](auto x, auto) { visit(x); }); };
    typename R::Pivot pivot = {};
    if constexpr (R::has_pivot) {
        pivot = R::no_pivot();
        for_each_value([&](auto x) { pivot = R::join_pivots(pivot, x); });
        pivot = R::finish_pivot(pivot, count, state);
    }
    auto total = R::no_total();
    for_each([&](auto x, auto position) { total = R::join(total, R::term(x, pivot, position)); });
    state = R::merge(state, state_of<R>(pivot, total, count, for_each_value));
}

// The states of the thread's lines over its segment.
template <class R, class Source, bool ForAll, class L>
PM_FN void summarise(const L& lines, const typename L::Slice& slice, const Stored<Source>* source,
                     typename R::State (&states)[L::lines_each]) {
    using State = typename R::State;
    using Index = typename L::Index;
    using T = Tile<L, typename R::Value>;
    static_assert(sizeof(State) <= state_bytes);
    PM_UNROLL
    for (int line = 0; line < L::lines_each; ++line) states[line] = R::empty();

    for (Index begin = slice.begin; begin < slice.end; begin += T::tile_length(slice)) {
        T tile(slice, begin);
        tile.template load<Source>(lines, slice, source);
        if (tile.packs == 0) break;
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line) {
            merge_piece<R>(states[line], tile.packs * L::run, [&](auto visit) {
                tile.for_each(line, [&](auto x, int pack, int step) {
                    visit(x, tile.place(lines, pack) + step * (Index)lines.reduced_target.of[0]);
                });
            });
        }
    }
    PM_UNROLL
    for (int line = 0; line < L::lines_each; ++line) {
        states[line] = slice.team.template join_all<ForAll>(states[line], Merging<R>());
    }
}

// The first kernel for lines that are cut: one state for each line and segment.
template <class R, class Source, class L>
PM_FN void summarise_segments(const L& lines, typename R::State* partials, const Stored<Source>* source) {
    for (i64 job = blockIdx.x; job < lines.jobs; job += gridDim.x) {
        const auto slice = lines.slice(job);
        typename R::State states[L::lines_each];
        summarise<R, Source, false>(lines, slice, source, states);
        if (!slice.has_line || slice.member != 0) continue;
        PM_UNROLL
        for (int line = 0; line < L::lines_each; ++line) {
            partials[(slice.line + line) * lines.segments + slice.segment] = states[line];
        }
    }
}

// The frame of the second kernel. Calls `merge(team, member, line, segments)`; a team without a line gets
// none.
template <class L, class Merge> PM_FN void for_each_cut_line(const L& lines, Merge merge) {
    const u32 members = 1u << (u32)lines.mergers_log2, teams = L::threads >> (u32)lines.mergers_log2;
    for (i64 first = (i64)blockIdx.x * teams; first < lines.count; first += (i64)gridDim.x * teams) {
        const i64 line = first + (threadIdx.x >> (u32)lines.mergers_log2);
        merge(Team<L::threads>{1, members}, threadIdx.x & (members - 1), line,
              line < lines.count ? lines.segments : 0);
    }
}

// Merges each line's segments, and has one thread call `use(line, state)`.
template <class R, class L, class Use>
PM_FN void merge_segments(const L& lines, const typename R::State* partials, Use use) {
    using State = typename R::State;
    for_each_cut_line(lines, [&](Team<L::threads> team, u32 member, i64 line, i64 segments) {
        State state = R::empty();
        for (i64 segment = member; segment < segments; segment += team.span) {
            state = R::merge(state, partials[line * segments + segment]);
        }
        state = team.template join_all<false>(state, Merging<R>());
        if (member == 0 && segments != 0) use(line, state);
    });
}

}  // namespace pm
