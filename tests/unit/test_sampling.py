from itertools import product
from types import SimpleNamespace

from tests import sampling


class Item:
    def __init__(self, test, parameters):
        self.parent, self.originalname, self.nodeid = "file", test, f"{test}{parameters}"
        self.callspec = SimpleNamespace(params=parameters)


def cases(test, **lists):
    return [Item(test, dict(zip(lists, row, strict=True))) for row in product(*lists.values())]


def test_a_sample_has_every_test_and_every_value_that_there_is_room_for():
    lists = {"op": range(20), "dtype": [float, int], "path": ["plain", "compiled", "cuda"]}
    small, large = cases("bare") + cases("paths", path=lists["path"]), cases("crossed", **lists)
    kept = sampling.sample(small + large)
    assert (kept[:4], len(kept[4:])) == (small, 40)
    for name, values in lists.items():
        assert {item.callspec.params[name] for item in kept[4:]} == {*values}
    assert sampling.sample(large[::-1]) == kept[4:][::-1]
