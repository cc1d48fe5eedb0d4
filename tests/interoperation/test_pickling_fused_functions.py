import pickle

import pytest

import pmat
from pmat import PMAT
from tests.processes import output_of


@pmat.fuse
def doubled(x):
    return x * 2


def tripled(x):
    return x * 3


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @pmat.fuse
    def scaled(self, x):
        return x * self.factor

    @pmat.fuse(replay=True)
    def replayed(self, x):
        return x * self.factor


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_what_can_be_imported_goes_by_reference(protocol):
    def through_a_pickle(function):
        return pickle.loads(pickle.dumps(function, protocol))

    assert through_a_pickle(doubled) is doubled
    assert through_a_pickle(Scaler.scaled) is Scaler.scaled
    out = pmat.empty(())
    assert through_a_pickle(pmat.fuse(tripled))(PMAT(2.0), target=out).item() == 6
    assert through_a_pickle(Scaler(4).scaled)(PMAT(2.0), target=out).item() == 8
    assert through_a_pickle(Scaler.replayed) is Scaler.replayed
    method = through_a_pickle(Scaler(5).replayed)
    assert (type(method), method(PMAT(2.0), target=out).item()) == (type(Scaler.replayed), 10)


def test_cloudpickle_takes_a_scripts_functions_to_another_process():
    pytest.importorskip("cloudpickle")
    written = output_of("""
        import pickle, cloudpickle
        OFFSET = 1

        @pmat.fuse
        def power(x, n=2, *, scale=10):
            return x * scale + OFFSET if n == 1 else power(x, n - 1, scale=scale) * x

        class Model:
            @pmat.fuse(replay=True)
            def step(self, x):
                return power(x)

        assert pickle.loads(pickle.dumps(power)) is power
        print(cloudpickle.dumps([power, Model().step, pmat.fuse(lambda x: x + OFFSET)]).hex())
    """)
    functions = pickle.loads(bytes.fromhex(written))
    assert [function(PMAT(3.0), target=pmat.empty(())).item() for function in functions] == [93, 93, 4]
    assert functions[0].__qualname__ == "power"
    assert type(functions[1]) is type(Scaler.replayed)


@pytest.mark.parametrize(
    "mode", [pmat.reproducible(False), pmat.use_backend("numpy")], ids=["reproducible", "use_backend"]
)
def test_a_function_that_is_decorated_with_a_mode_pickles_by_value(mode):
    cloudpickle = pytest.importorskip("cloudpickle")
    assert pickle.loads(cloudpickle.dumps(mode(lambda n: n + 1)))(1) == 2
