import os
import signal
import socket
from unittest import mock

import numpy as np
import pytest

import pmat
from examples import choice_model
from tests import paths
from tests.processes import ROOT, python

SCRIPT = ROOT / "examples" / "choice_model.py"
COEFFICIENTS = ["5.207443", "3.869043", "3.163194", "-0.0155015", "-0.0961248", "0.0132870"]


def printed_backend(result):
    """Checks the rest of the output against the known answer."""
    assert (result.returncode, result.stderr) == (0, "")
    rows = {line[:18].strip(): line[18:].split() for line in result.stdout.splitlines()}
    assert [rows[name][0] for name in choice_model.VARIABLES] == COEFFICIENTS
    assert rows["log-likelihood"] == ["-199.1284"]
    return " ".join(rows["backend"])


@pytest.mark.parametrize(("backend", "jit"), [("numpy", "1"), ("numpy", "0"), ("cuda", "1")])
def test_it_prints_the_known_answer(backend, jit):
    if backend == "cuda":
        paths.need_cuda()
    result = python(SCRIPT, PMAT_BACKEND=backend, PMAT_JIT=jit, PMAT_FLOATX="float32")
    assert printed_backend(result) == backend


def test_standard_errors_match_a_hessian_by_finite_differences(path):
    variables, choices = choice_model.load_survey()
    fit = choice_model.estimate(choice_model.Logit(variables, choices), 50, lambda *_: None)

    def log_likelihood(coefficients):
        utility = np.einsum("k,kmn->mn", coefficients.astype(np.longdouble), variables)
        return (choices * (utility - np.log(np.exp(utility).sum(0)))).sum()

    def curvature(a, b):
        corners = (s * t * log_likelihood(fit.coefficients + s * a + t * b) for s in (1, -1) for t in (1, -1))
        return float(sum(corners) / (4 * a.sum() * b.sum()))

    steps = np.diag(1e-3 * fit.errors)
    hessian = np.array([[curvature(a, b) for b in steps] for a in steps])
    np.testing.assert_allclose(fit.errors, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=1e-5)


def test_resampling_shows_progress():
    result = python(SCRIPT, "--choosers", "20,000")
    assert result.returncode == 0
    assert "20,000 travellers" in result.stdout
    assert "step 1: log-likelihood" in result.stderr


@pytest.mark.parametrize("arguments", [("--max-steps", 2), ("--choosers", 1), ("--choosers", 5)])
def test_a_fit_that_does_not_converge_says_so(arguments):
    result = python(SCRIPT, *arguments)
    assert result.returncode == 1
    assert "The fit did not converge" in result.stdout
    assert "Warning" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "backend", "text"),
    [
        (["--choosers", "0"], "", "not a whole number above 0"),
        ([], "tpu", "PMAT_BACKEND: unknown backend 'tpu'"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(arguments, backend, text):
    result = python(SCRIPT, *arguments, PMAT_BACKEND=backend)
    assert result.returncode == 2
    assert text in result.stderr
    assert "Traceback" not in result.stderr


def test_it_starts_a_cluster_of_its_own():
    pytest.importorskip("distributed")
    assert printed_backend(python(SCRIPT, "--dask")) == "numpy, numpy (one for each shard)"


def test_a_scheduler_that_is_not_there_gets_a_message():
    pytest.importorskip("distributed")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        result = python(SCRIPT, "--dask", address, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="0.1s")
    assert result.returncode == 2
    assert result.stderr.startswith(f"--dask: cannot use the cluster at {address!r}")


LAST_BACKEND = "numpy" if paths.why_no_cuda else "cuda"


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("distributed")
    # Dask sets variables for its workers in this process too.
    with mock.patch.dict(os.environ), choice_model.cluster_client("") as client:
        yield client


@pytest.fixture
def client(cluster):
    """Two worker processes on loopback, the second on a GPU if there is one."""
    cluster.wait_for_workers(2, timeout=120)
    for worker, backend in zip(sorted(cluster.nthreads()), ["numpy", LAST_BACKEND], strict=True):
        cluster.run(pmat.set_backend, backend, workers=[worker])
    return cluster


def test_each_shard_is_on_its_workers_backend(client):
    result = python(SCRIPT, "--dask", client.scheduler.address)
    assert printed_backend(result) == f"numpy, {LAST_BACKEND} (one for each shard)"


def test_chunks_and_fused_functions_cross_between_processes(client):
    import dask.array as da

    values = np.arange(8.0).reshape(4, 2)
    chunked = da.from_array(pmat.PMAT(values, "numpy"), chunks=(1, 2))
    total = chunked.map_blocks(pmat.fuse(lambda x: x * 2)).sum(axis=0).compute(scheduler=client)
    assert type(total) is pmat.PMAT
    assert total.to_numpy().tolist() == [24, 32]


def test_losing_a_worker_mid_fit_does_not_change_the_answer(client):
    survey = choice_model.load_survey()
    whole = choice_model.Logit(*choice_model.sample(*survey, 421, slice(None)))
    expected = choice_model.estimate(whole, 50, lambda *_: None)
    model, doomed = choice_model.ShardedLogit(client, *survey, 421), min(client.nthreads())

    def holders():
        return [worker for shard in model.shards for worker in client.who_has([shard])[shard.key]]

    def kill_at_step_two(step, value):
        if step == 2:
            assert holders() == sorted(client.nthreads())
            os.kill(client.run(os.getpid)[doomed], signal.SIGKILL)

    fit = choice_model.estimate(model, 50, kill_at_step_two)
    assert doomed not in holders()
    assert (fit.failure, fit.steps) == (None, expected.steps)
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, rtol=1e-10)
    np.testing.assert_allclose(fit.errors, expected.errors, rtol=1e-10)
