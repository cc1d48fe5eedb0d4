"""The cases of each test that `make test-fast` runs."""

import math
import zlib
from collections import Counter, defaultdict
from itertools import islice

SHARE = 1 / 3
FEWEST = 3  # One for each path.


def sample(items):
    """A share of each test's cases, the same every time."""
    tests = defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        tests[item.parent, item.originalname].append(item)
    kept = set()
    for cases in tests.values():
        kept.update(islice(_most_varied_first(cases), max(math.ceil(SHARE * len(cases)), FEWEST)))
    return [item for item in items if item in kept]


def _most_varied_first(cases):
    """Each parameter takes its values in turn, as far as the cases allow."""
    left, uses = {item: _values(item) for item in cases}, Counter()
    while left:
        yield (item := min(left, key=lambda each: sorted(map(uses.__getitem__, left[each]))))
        uses.update(left.pop(item))


def _values(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return [(name, each if isinstance(each, str | int) else id(each)) for name, each in parameters.items()]
