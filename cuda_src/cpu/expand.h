// Expansion on the CPU. A task fills a piece of the target, however unequal the counts are.
#pragma once

#include "cpu/common.h"
#include "ops/expansion.h"

namespace pm {

// The words are the target, the ends and the source.
template <class T, class Target, Step S> void expand(const void* fixed, const char* words) {
    struct Table {
        Threads threads;
        Expansion job;
    };
    constexpr i64 piece = 1 << 13, burst = 4;
    const auto& table = *(const Table*)fixed;
    table.threads.for_each(ceil_div(table.job.size, piece), [&](i64 task) {
        const Expansion job = table.job;
        const Run<Stored<Target>, S> target = {read_word<Stored<Target>*>(words, 0), job.target_stride};
        const i64* const ends = read_word<i64*>(words, 1);
        const auto* const source = read_word<Stored<T>*>(words, 2);
        const i64 last = smaller((task + 1) * piece, job.size);
        const auto value_of = [&](i64 owner) PM_INLINE { return cast<Target>((T)source[owner * job.source_stride]); };
        i64 place = task * piece, owner = job.owner(ends, place);
        // Later elements overwrite what a burst writes too many, and small counts then take no branch.
        for (i64 end; owner < job.count && (end = ends[owner]) >= place && end <= last - burst; ++owner) {
            const auto write_burst = [=, value = value_of(owner)](i64 first) PM_INLINE {
                for (i64 step = 0; step < burst; ++step) target[first + step] = value;
            };
            write_burst(place);
            if (__builtin_expect(end - place > burst, false)) {
                for (place += burst; place < end; place += burst) write_burst(place);
            }
            place = end;
        }
        for (; owner < job.count && place < last; ++owner) {
            const Target value = value_of(owner);
            for (const i64 end = smaller(ends[owner], last); place < end; ++place) target[place] = value;
        }
    });
}

}  // namespace pm
