"""The real urbansim and choicemodels on the layer, against their results on their own module."""

import importlib.util
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pmat
from benchmarks.urbansim_speed import before_and_after_install, simulated_choices
from tests.processes import ROOT, output_of, python

LIBRARIES = ("urbansim", "choicemodels")
needs_the_libraries = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, LIBRARIES)), reason="needs urbansim and choicemodels"
)
# UrbanSim asks for a fit to ten roundings, and logs through a deprecated call if the last step misses that.
pytestmark = pytest.mark.filterwarnings("ignore:The 'warn' method is deprecated:DeprecationWarning")

CHOOSERS, ALTERNATIVES = 60, 4
DATA, CHOSEN = simulated_choices(CHOOSERS, ALTERNATIVES, 3)
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, (CHOOSERS, ALTERNATIVES))
SHARES = (CHOSEN + WEIGHTS / 9) / (CHOSEN + WEIGHTS / 9).sum(axis=1, keepdims=True)


def both_imports(name):
    with mock.patch.object(sys, "meta_path", sys.meta_path.copy()):
        modules = before_and_after_install(name)
    for loaded in [each for each in sys.modules if each.partition(".")[0] in LIBRARIES]:
        del sys.modules[loaded]
    return modules


@pytest.fixture(scope="module")
def urbansim():
    return both_imports("urbansim.urbanchoice.mnl")


@pytest.fixture(scope="module")
def choicemodels():
    return both_imports("choicemodels.mnl")


def assert_same_fit(modules, typ, *arguments, **options):
    own, ours = modules
    likelihoods, table = own.mnl_estimate(*arguments, **options)
    uploads = pmat.memory_stats()["uploads"]
    our_likelihoods, our_table = ours.mnl_estimate(*arguments, GPU=typ == "cuda", **options)
    assert (pmat.memory_stats()["uploads"] > uploads) == (typ == "cuda")
    assert likelihoods["convergence"] > likelihoods["null"]
    assert our_likelihoods == pytest.approx(likelihoods, rel=1e-10)
    assert_allclose(our_table, table, rtol=1e-5, atol=1e-9)


@needs_the_libraries
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("chosen", "options"),
    [
        pytest.param(CHOSEN, {}, id="unweighted"),
        pytest.param(CHOSEN.astype(bool), {}, id="bool choices"),
        pytest.param(CHOSEN, {"weights": WEIGHTS[:, :1]}, id="a column of weights"),
        pytest.param(CHOSEN, {"weights": WEIGHTS[:, 0]}, id="a vector of weights"),
        pytest.param(CHOSEN, {"weights": WEIGHTS[:, :1].repeat(ALTERNATIVES, 1)}, id="a matrix of weights"),
        pytest.param(None, {"weights": SHARES, "lcgrad": True}, id="latent classes"),
    ],
)
def test_mnl_estimate(typ, library, chosen, options, request):
    assert_same_fit(request.getfixturevalue(library), typ, DATA, chosen, ALTERNATIVES, **options)


@needs_the_libraries
def test_mnl_estimate_on_survey_data_where_a_probability_underflows(typ, urbansim):
    survey = np.loadtxt(ROOT / "examples" / "modechoice.csv", delimiter=";", skiprows=1)
    data, chosen = survey[:, 3:6].copy(), survey[:, 2].reshape(-1, 4).astype(int)
    data[survey[:, 2].argmin(), 2] = 1e6  # A prohibitive travel time rules out one alternative.
    assert_same_fit(urbansim, typ, data, chosen, 4)


@needs_the_libraries
def test_mnl_simulate(typ, urbansim):
    own, ours = urbansim
    arguments, on_gpu = (DATA, [0.5, -1.0, 2.0], ALTERNATIVES), typ == "cuda"
    assert_allclose(
        ours.mnl_simulate(*arguments, GPU=on_gpu), own.mnl_simulate(*arguments), 1e-13, strict=True
    )
    np.random.seed(5)  # noqa: NPY002
    expected = own.mnl_simulate(*arguments, returnprobs=False)
    np.random.seed(5)  # noqa: NPY002
    assert_array_equal(ours.mnl_simulate(*arguments, GPU=on_gpu, returnprobs=False), expected, strict=True)
    assert len(set(expected)) == ALTERNATIVES


@needs_the_libraries
def test_the_choicemodels_front_end(choicemodels):
    import pandas as pd

    table = pd.DataFrame(DATA, columns=list("abc")).assign(
        chooser=np.arange(CHOOSERS).repeat(ALTERNATIVES), chosen=CHOSEN.ravel().astype(int)
    )
    own, ours = (
        mnl.MultinomialLogit(table, "a + b + c - 1", observation_id_col="chooser", choice_col="chosen").fit()
        for mnl in choicemodels
    )
    assert_allclose(ours.fitted_parameters, own.fitted_parameters, rtol=1e-6)


@needs_the_libraries
def test_matrices_made_before_install_still_work(urbansim):
    own, ours = urbansim
    arguments = np.ones(3), own.PMAT(DATA.T), own.PMAT(CHOSEN.T), ALTERNATIVES
    for found, expected in zip(ours.mnl_loglik(*arguments), own.mnl_loglik(*arguments), strict=True):
        assert_allclose(found, expected, rtol=1e-12)


@needs_the_libraries
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.slow
def test_install_works_before_or_after_the_imports_and_twice(when):
    script = f"""
        import sys
        from pmat.compat import urbansim as layer
        if {when == "before"}:
            layer.install()
        import choicemodels.tools.pmat, urbansim.urbanchoice.pmat
        from urbansim.urbanchoice import interaction, mnl
        if {when == "after"}:
            assert mnl.PMAT is not layer.PMAT
            layer.install()
        for _ in range(2):
            assert mnl.pmat is interaction.pmat is urbansim.urbanchoice.pmat is layer
            assert choicemodels.tools.pmat is layer
            assert mnl.PMAT is choicemodels.mnl.PMAT is layer.PMAT
            assert sys.modules["urbansim.urbanchoice.pmat"] is layer
            finders = len(sys.meta_path)
            layer.install()
            assert len(sys.meta_path) == finders
        print(layer.__name__, layer.__spec__.name)
    """
    assert output_of(script).split() == ["pmat.compat.urbansim"] * 2


def test_install_does_not_make_an_absent_library_appear():
    script = """
        import sys
        sys.modules.update(urbansim=None, choicemodels=None)
        from pmat.compat import urbansim as layer
        layer.install()
        try:
            import urbansim.urbanchoice.pmat
        except ModuleNotFoundError:
            print("absent")
    """
    assert output_of(script) == "absent"


@needs_the_libraries
@pytest.mark.slow
def test_the_benchmark_runs():
    result = python("-m", "benchmarks.urbansim_speed", "--choosers=50", "--alternatives=4", "--rounds=1")
    assert result.returncode == 0, result.stderr
    assert "The answers agree. Speed-up: " in result.stdout
