// Translated crops on the GPU. Neighbouring threads write neighbouring elements of the target.
#pragma once

#include "ops/crop.h"
#include "gpu/common.cuh"

namespace pm {

struct Translation {
    Crop crop;
    i64 size;
    Extents<3> extents;         // The image, the place in a row and the row, or with the image last.
    Strides<2> target, source;  // Each has the pixel stride first.
    i64 row_offset_stride, column_offset_stride;
};

template <class Source, class Target, class Index, bool ImagesAreFastest, class RowOffset, class ColumnOffset>
PM_FN void translate(const Translation& job, Stored<Target>* target, const Stored<Source>* source,
                     const RowOffset* row_offsets, const ColumnOffset* column_offsets, Word<Source> fill) {
    using Place = Coordinates<Index, 2>;
    const Crop& crop = job.crop;
    const Index source_row = crop.source_width * crop.channels,
                target_row = crop.target_width * crop.channels;
    for (i64 flat = thread_in_grid(); flat < job.size; flat += threads_in_grid()) {
        const auto cell = job.extents.locate((Index)flat);
        const Index image = cell.at[ImagesAreFastest ? 0 : 2];
        const Index place = cell.at[ImagesAreFastest], row = cell.at[ImagesAreFastest + 1];
        const i64 from_row = crop.origin(row_offsets[image * job.row_offset_stride]) + row;
        const i64 from_place =
            crop.origin(column_offsets[image * job.column_offset_stride]) * crop.channels + place;
        Source value = fill.value;
        if ((u64)from_row < (u64)crop.source_width && (u64)from_place < (u64)source_row) {
            value =
                source[job.source.offset(Place{{(Index)from_row * source_row + (Index)from_place, image}})];
        }
        target[job.target.offset(Place{{row * target_row + place, image}})] = cast<Target>(value);
    }
}

}  // namespace pm
