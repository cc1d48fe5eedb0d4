import re
import sys

import matplotlib.image
import numpy as np
import pytest
from scipy import integrate, special

from examples import mixed_logit
from examples.mixed_logit import Panel, Shard
from tests.processes import ROOT, python


def run(monkeypatch, tmp_path, *arguments):
    monkeypatch.setattr(sys, "argv", ["mixed_logit", f"--plot={tmp_path / 'plot.png'}", *arguments])
    return mixed_logit.main()


def table(output):
    rows = re.findall(r"^.{24} +(-?\d+\.\d+) +(\d+\.\d+)(?: +(-?\d+\.\d+))?$", output, re.M)
    return np.array([[float(cell) for cell in row if cell] for row in rows]).T


def test_the_survey_has_the_likelihood_that_quadrature_gives(monkeypatch, tmp_path, capsys):
    assert run(monkeypatch, tmp_path) == 0
    output, progress = capsys.readouterr()
    assert "fitting: " in progress
    (theta, errors), (x, chosen) = table(output), Panel.of_survey(1, 0).observed

    def log_likelihood(theta):
        z = np.linspace(-8, 8, 2001)
        utility = (x[:, 0] @ theta[:6])[..., None] + theta[6] * x[:, 0, :, :1] * z
        chances = np.einsum("nj,njr->nr", chosen[:, 0], special.softmax(utility, 1))
        return np.log(integrate.trapezoid(chances * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), z)).sum()

    top = log_likelihood(theta)
    assert float(re.search(r"log-likelihood +(\S+)", output)[1]) == pytest.approx(top, abs=0.2)
    assert all(log_likelihood(theta + step) < top for step in [*np.diag(errors / 4), *np.diag(errors / -4)])
    picture = matplotlib.image.imread(tmp_path / "plot.png")
    assert (picture[..., 2] > picture[..., 0]).mean() > 0.05


def test_a_simulated_panel_gives_back_its_tastes(monkeypatch, tmp_path, capsys):
    assert run(monkeypatch, tmp_path, "--people=300") == 0
    estimates, errors, truths = table(capsys.readouterr().out)
    assert len(estimates) == 12
    assert errors.max() < 0.1
    assert (abs(estimates - truths) < 3.5 * errors).all()


def test_the_derivatives_match_differences_on_a_gpu(cuda):
    shard, theta = Shard(Panel.simulated(3, 2, 8, 0)), np.linspace(-1, 1, 12)
    step = 1e-6 * np.cos(np.arange(12))
    (high, high_slope), (low, low_slope) = (shard.value_and_gradient(theta + each) for each in (step, -step))
    assert shard.backend() == "cuda"
    assert shard.value_and_gradient(theta)[1] @ step == pytest.approx((high - low) / 2, rel=1e-6)
    np.testing.assert_allclose(shard.hessian(theta) @ step, (high_slope - low_slope) / 2, 1e-6)


@pytest.mark.slow
def test_a_cluster_gives_the_same_estimates(monkeypatch, tmp_path, capsys):
    pytest.importorskip("distributed")
    arguments = ["--draws=2600", f"--plot={tmp_path / 'other.png'}"]  # That makes two batches.
    assert run(monkeypatch, tmp_path, *arguments) == 0  # First, or each worker would compile every kernel.
    result = python(ROOT / "examples" / "mixed_logit.py", "--dask", *arguments)
    assert result.returncode == 0, result.stderr
    assert "numpy, numpy" in result.stdout
    np.testing.assert_allclose(table(result.stdout), table(capsys.readouterr().out), atol=2e-4)


def test_a_fit_that_does_not_converge_says_so(monkeypatch, tmp_path, capsys):
    assert run(monkeypatch, tmp_path, "--max-steps=2") == 1
    assert "The fit did not converge" in capsys.readouterr().out
    assert not (tmp_path / "plot.png").exists()


@pytest.mark.parametrize("arguments", [["--people=0"], ["--seed=-1"], ["--plot=no/such/folder.png"]])
def test_bad_options_get_a_message(monkeypatch, tmp_path, capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(monkeypatch, tmp_path, *arguments)
    assert f"{arguments[0].partition('=')[0]}" in capsys.readouterr().err.splitlines()[-1]
