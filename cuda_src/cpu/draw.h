// Random draws on the CPU. A task is a tile: the same chunk of a few neighbouring runs.
#pragma once

#include "cpu/common.h"
#include "ops/distributions.h"

namespace pm {

constexpr int longest_chunk = 512;
constexpr int most_tile_runs = 16;

// Axes have the target's stride. See `Runs` in _geometry.py.
struct DrawTable {
    Threads threads;
    i64 tasks, length, tile_runs, chunks_in_task, along_rank, rank;
    Axis<1> axes[];
};

// Draws from `position` on. Whole blocks are made, so the first one wanted is at the address returned.
template <class Target, class Distribution>
PM_FN const Stored<Target>* draw_chunk(const Distribution distribution, const Philox philox, u64 position,
                                         i64 count, Stored<Target>* buffer) {
    u64 firsts[longest_chunk / 2 + 2], seconds[longest_chunk / 2 + 2];
    const i64 skipped = position % words_in_block, blocks = ceil_div(skipped + count, words_in_block);
    for (i64 block = 0; block < blocks; ++block) {
        const Block bits = distribution.bits(philox, position / words_in_block + block);
        firsts[2 * block] = bits.at[0], seconds[2 * block] = bits.at[1];
        firsts[2 * block + 1] = bits.at[2], seconds[2 * block + 1] = bits.at[3];
    }
    PM_VECTORISE
    for (i64 pair = 0; pair < 2 * blocks; ++pair) {
        const auto values = distribution.values(firsts[pair], seconds[pair]);
        buffer[2 * pair] = cast<Target>(values.first);
        buffer[2 * pair + 1] = cast<Target>(values.second);
    }
    return buffer + skipped;
}

// The words are the target, the key's two, the position, and the distribution's parameters.
template <class Distribution, class Target> void draw(const void* fixed, const char* words) {
    const auto& table = *(const DrawTable*)fixed;
    const Axis<1>&columns = table.axes[0], &across = table.axes[table.along_rank];
    const i64 share = table.chunks_in_task * longest_chunk, shares = ceil_div(table.length, share);
    const i64 bands = ceil_div(across.extent, table.tile_runs);

    table.threads.for_each(table.tasks, [&](i64 task) {
        const i64 begin = task % shares * share, end = smaller(begin + share, table.length);
        const i64 in_layer = task / shares % bands * table.tile_runs;
        const i64 first_run = task / shares / bands * across.extent + in_layer;
        const i64 runs = smaller(table.tile_runs, across.extent - in_layer);
        const i64 step = columns.strides[0], step_across = across.strides[0];
        Offsets<1> corner;
        corner.walk(&across, table.rank - table.along_rank, first_run);

        for (i64 start = begin; start < end; start += longest_chunk) {
            const i64 count = smaller(longest_chunk, end - start);
            Stored<Target> buffer[most_tile_runs][longest_chunk + words_in_block];
            const Stored<Target>* drawn[most_tile_runs];
            for (i64 run = 0; run < runs; ++run) {
                const u64 position = read_word<u64>(words, 3) + (first_run + run) * table.length + start;
                drawn[run] = draw_chunk<Target>(read_word<Distribution>(words, 4),
                                                  read_word<Philox>(words, 1), position, count, buffer[run]);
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
