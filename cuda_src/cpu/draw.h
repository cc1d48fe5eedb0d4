// Random draws on the CPU. A task is a tile: the same stretch of a few neighbouring runs.
#pragma once

#include "cpu/common.h"
#include "ops/distributions.h"

namespace pm {

constexpr int longest_stretch = 512, most_abreast = 16;  // As in draws.py.

// Axes have the target's stride. See `Runs` in _runs.py.
struct DrawTable {
    Threads threads;
    i64 tasks, length, abreast, stretches_in_task, along_rank, rank;
    Axis<1> axes[];
};

// Draws from `position` on. Whole blocks are made, so the first one wanted is at the address returned.
template <class Target, class Distribution>
PM_FN const Stored<Target>* draw_stretch(const Distribution distribution, const Philox philox, u64 position,
                                         i64 count, Stored<Target>* room) {
    u64 firsts[longest_stretch / 2 + 2], seconds[longest_stretch / 2 + 2];
    const i64 skipped = position % words_in_block, blocks = pieces(skipped + count, words_in_block);
    for (i64 block = 0; block < blocks; ++block) {
        const Block bits = distribution.bits(philox, position / words_in_block + block);
        firsts[2 * block] = bits.at[0], seconds[2 * block] = bits.at[1];
        firsts[2 * block + 1] = bits.at[2], seconds[2 * block + 1] = bits.at[3];
    }
    PM_VECTORISE
    for (i64 couple = 0; couple < 2 * blocks; ++couple) {
        const auto values = distribution.values(firsts[couple], seconds[couple]);
        room[2 * couple] = cast<Target>(values.first);
        room[2 * couple + 1] = cast<Target>(values.second);
    }
    return room + skipped;
}

// The words are the target, the key's two, the position, and the distribution's parameters.
template <class Distribution, class Target> void draw(const void* fixed, const char* words) {
    const auto& table = *(const DrawTable*)fixed;
    const Axis<1>&columns = table.axes[0], &across = table.axes[table.along_rank];
    const i64 share = table.stretches_in_task * longest_stretch, shares = pieces(table.length, share);
    const i64 bands = pieces(across.extent, table.abreast);

    table.threads.for_each(table.tasks, [&](i64 task) {
        const i64 begin = task % shares * share, end = smaller(begin + share, table.length);
        const i64 in_layer = task / shares % bands * table.abreast;
        const i64 first_run = task / shares / bands * across.extent + in_layer;
        const i64 runs = smaller(table.abreast, across.extent - in_layer);
        const i64 step = columns.strides[0], step_across = across.strides[0];
        Offsets<1> corner;
        corner.walk(&across, table.rank - table.along_rank, first_run);

        for (i64 start = begin; start < end; start += longest_stretch) {
            const i64 count = smaller(longest_stretch, end - start);
            Stored<Target> room[most_abreast][longest_stretch + words_in_block];
            const Stored<Target>* drawn[most_abreast];
            for (i64 run = 0; run < runs; ++run) {
                const u64 position = read_word<u64>(words, 3) + (first_run + run) * table.length + start;
                drawn[run] = draw_stretch<Target>(read_word<Distribution>(words, 4),
                                                  read_word<Philox>(words, 1), position, count, room[run]);
            }
            for (i64 done = 0, column = start % columns.extent; done < count; column = 0) {
                const i64 width = smaller(columns.extent - column, count - done);
                Offsets<1> at = corner;
                at.walk(table.axes, table.along_rank, start + done);
                auto* const out = read_word<Stored<Target>*>(words, 0) + at.of[0];
                if (runs == 1) {
                    for (i64 index = 0; index < width; ++index) out[index * step] = drawn[0][done + index];
                } else {
                    for (i64 index = 0; index < width; ++index)
                        for (i64 run = 0; run < runs; ++run)
                            out[index * step + run * step_across] = drawn[run][done + index];
                }
                done += width;
            }
        }
    });
}

}  // namespace pm
