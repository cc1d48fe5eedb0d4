import sys
from unittest import mock

import numpy as np
import pytest

import pmat
from pmat.compat import cudamat as cm
from tests import paths
from tests.training.checks import assert_warm_steps_allocate_nothing


@pytest.fixture(scope="module")
def rbm():
    from examples import rbm

    for name in ("cudamat", "cudamat.cudamat", "cudamat.learn"):
        del sys.modules[name]
    return rbm


def errors_on(backend, rbm, capsys):
    with pmat.use_backend(backend), mock.patch.object(sys, "argv", ["rbm.py", "--epochs=3"]):
        assert rbm.main() == 0
    first, _, *rows = capsys.readouterr().out.splitlines()
    assert first == f"backend {backend}"
    return [float(row.split()[1]) for row in rows]


def test_it_learns_more_than_the_mean_image(rbm, capsys):
    errors = errors_on("numpy", rbm, capsys)
    error_of_the_mean = rbm.load_images(0)[1].asarray().var(axis=1).mean()
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < error_of_the_mean / 2


def test_both_backends_give_the_same_answer(rbm, capsys):
    def weights_on(backend):
        with pmat.use_backend(backend):
            cm.CUDAMatrix.init_random(0)
            model, images = rbm.RBM(), rbm.load_images(0)[0].slice(0, rbm.BATCH)
            model.step(images), model.step(images)
            return model.weights.asarray()

    paths.need_cuda()
    np.testing.assert_allclose(weights_on("cuda"), weights_on("numpy"), atol=1e-6)
    # Products round differently, which in a long run can flip a sampled unit and so part the two a little.
    assert errors_on("cuda", rbm, capsys) == pytest.approx(errors_on("numpy", rbm, capsys), rel=0.02)


def test_a_step_allocates_nothing(typ, rbm):
    model, images = rbm.RBM(), cm.empty((rbm.VISIBLE, rbm.BATCH)).fill_with_rand()
    assert_warm_steps_allocate_nothing(lambda: model.step(images))


def test_an_unusable_backend_gets_a_message_and_no_traceback(rbm, capsys, monkeypatch):
    monkeypatch.setenv("PMAT_BACKEND", "tpu")
    monkeypatch.setattr(sys, "argv", ["rbm.py"])
    assert rbm.main() == 2
    assert capsys.readouterr().err.startswith("cublas_init: PMAT_BACKEND: unknown backend 'tpu'")
