"""What ties a built extension to its source. setup.py runs this file too, so it imports nothing of pmat's."""

import os
import zlib


def source_checksum() -> int:
    folder, total = os.path.dirname(__file__), 0
    for name in sorted(os.listdir(folder)):
        if name.endswith((".c", ".h")):
            with open(os.path.join(folder, name), "rb") as file:
                total = zlib.crc32(file.read(), total)
    return total
