// Where a translated crop lies in its source image. A row of pixels is `width * channels` values.
#pragma once

#include "math/arithmetic.h"

namespace pm {

struct Crop {
    i64 source_width, target_width, channels, pad;

    // The first source row or column. Any offset past the image is as good as another, and cannot overflow.
    template <class Offset> PM_FN i64 origin(Offset offset) const {
        const f64 far = (f64)(source_width + target_width);
        return pad + cast<i64>(minimum(maximum((f64)offset, -far), far));
    }
};

}  // namespace pm
