import pickle
import re
import signal
import sys

import matplotlib.image
import numpy as np
import pytest

import pmat
from examples import digits, embeddings
from pmat.training import Feed, RandomTranslation
from tests import paths
from tests.processes import ROOT, python
from tests.training.checks import assert_warm_steps_allocate_nothing, endless

DIGITS, EMBEDDINGS = ROOT / "examples" / "digits.py", ROOT / "examples" / "embeddings.py"


def percentages(script, backend, *arguments):
    if backend == "cuda":
        paths.need_cuda()
    result = python(script, *arguments, PMAT_BACKEND=backend)
    assert result.returncode == 0, result.stderr
    assert "training: 100%" in result.stderr
    assert "Warning" not in result.stderr
    assert result.stdout.split()[:2] == ["backend", backend]
    return {name: float(value) for name, value in re.findall(r"^(\D+?) +([\d.]+)%", result.stdout, re.M)}


@pytest.mark.parametrize("backend", ["numpy", "cuda"])
def test_digits_are_learnt_and_plotted(backend, tmp_path):
    assert percentages(DIGITS, backend, "--plot", tmp_path / "plot.png")["held-out accuracy"] >= 95
    picture = matplotlib.image.imread(tmp_path / "plot.png")
    curve, samples = np.array_split(picture[..., :3], 2, axis=1)
    assert (curve[..., 2] > curve[..., 0]).mean() > 0.01  # The curve is blue, and the samples mostly black.
    assert (samples < 0.1).mean() > 0.1


@pytest.mark.parametrize("backend", ["numpy", "cuda"])
def test_embeddings_find_the_topics(backend):
    found = percentages(EMBEDDINGS, backend)
    assert found["held-out accuracy"] >= 90
    assert found["nearest words"] >= 95


def run_digits(monkeypatch, checkpoint, *arguments):
    """In this process, which has already imported what the example needs."""
    plot = checkpoint.with_name("plot.png")
    monkeypatch.setattr(sys, "argv", ["digits", f"--checkpoint={checkpoint}", f"--plot={plot}", *arguments])
    return digits.main()


def contents(checkpoint):
    model, feed_state, losses, epochs_done = pickle.loads(np.load(checkpoint)["run"].tobytes())
    matrices = model["params"].flat, model["velocity"], losses
    return epochs_done, feed_state, [matrix.to_numpy().tobytes() for matrix in matrices]


KILLED = """
import itertools, os, pmat.training, runpy, signal, sys
owner, name, fatal_call = {}
function, calls = getattr(owner, name), itertools.count(1)

def call_or_die(*arguments):
    is_other_file = owner is os and not str(arguments[1]).endswith("run.npz")
    if not is_other_file and next(calls) == fatal_call:
        os.kill(os.getpid(), signal.SIGKILL)
    return function(*arguments)

setattr(owner, name, call_or_die)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_a_killed_run_ends_with_the_same_bits(tmp_path, monkeypatch):
    (tmp_path / "whole").mkdir()
    whole, file = tmp_path / "whole" / "run.npz", tmp_path / "run.npz"
    arguments = [DIGITS, "--epochs=5", "--checkpoint", file, "--plot", tmp_path / "plot.png"]
    in_the_third_save, in_mid_epoch = "os, 'replace', 3", "pmat.training.RandomTranslation, '__call__', 30"
    for moment, epochs_done in (in_the_third_save, 2), (in_mid_epoch, 3):
        result = python("-c", KILLED.format(moment), *arguments, PMAT_BACKEND="numpy")
        assert (result.returncode, contents(file)[0]) == (-signal.SIGKILL, epochs_done), result.stderr

    with pmat.use_backend("numpy"):
        assert run_digits(monkeypatch, whole, "--epochs=5") == 0
        for _ in range(2):  # The second has nothing left to train.
            assert run_digits(monkeypatch, file, "--epochs=5") == 0
            assert contents(file) == contents(whole)
            assert file.with_name("plot.png").read_bytes() == whole.with_name("plot.png").read_bytes()


def test_a_run_resumes_on_a_gpu(cuda, tmp_path):
    images = tuple(array[:128] for array in digits.load_images(0)[0])

    class Stopping(digits.Checkpoint):
        def save(self, *run):
            super().save(*run)
            raise KeyboardInterrupt

    def train(checkpoint):
        model = digits.Classifier(0)
        losses = digits.train(model, Feed(images, digits.BATCH, shuffle=True, seed=0), 2, checkpoint)
        return losses.tobytes(), model.params.flat.to_numpy().tobytes()

    with pytest.raises(KeyboardInterrupt):
        train(Stopping(tmp_path / "run", ""))
    assert train(digits.Checkpoint(tmp_path / "run", "")) == train(None)


def test_a_checkpoint_that_does_not_fit_is_refused_and_left_alone(tmp_path, monkeypatch, capsys):
    file = tmp_path / "run"
    assert run_digits(monkeypatch, file, "--epochs=1") == 0
    good = file.read_bytes()
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    pmat.save(tmp_path / "other", {"weights": [1]})
    for data, arguments, text in [
        (good, ["--epochs=2"], "from a run with --epochs 1 --seed 0"),
        (good, ["--epochs=1", "--seed=1"], "not --epochs 1 --seed 1"),
        (flipped, ["--epochs=1"], "is damaged"),
        (good[:-100], ["--epochs=1"], "is damaged"),
        (b"", ["--epochs=1"], "is damaged"),
        ((tmp_path / "other").read_bytes(), ["--epochs=1"], "not a checkpoint"),
    ]:
        file.write_bytes(data)
        assert run_digits(monkeypatch, file, *arguments) == 2
        assert text in capsys.readouterr().err
        assert file.read_bytes() == data


def test_no_held_out_image_is_trained_on():
    (training, _), (held_out, _) = digits.load_images(0)
    assert (len(training), len(held_out)) == (1438, 359)
    assert not set(map(bytes, training)) & set(map(bytes, held_out))


def digits_step():
    model, loss = digits.Classifier(0), pmat.empty((), "float32")
    batches = endless(Feed(digits.load_images(0)[0], digits.BATCH, epoch_size=3, shuffle=True))
    return lambda: model.step(*next(batches), 0.1, loss)


def embeddings_step():
    feed = Feed(embeddings.make_pairs(300, np.random.default_rng(0)), embeddings.BATCH, shuffle=True)
    model, loss, batches = embeddings.Siamese(feed.buffers, 0), pmat.empty((), "float32"), endless(feed)
    return lambda: (next(batches), model.step(0.1, loss))


@pytest.mark.parametrize("make_step", [digits_step, embeddings_step])
def test_a_step_allocates_nothing_once_warm(path, make_step):
    assert_warm_steps_allocate_nothing(make_step())


def test_the_gradients_of_the_classifier_match_finite_differences():
    model, loss = digits.Classifier(0), pmat.empty((), "float32")
    model.translate = RandomTranslation(digits.WIDTH, digits.WIDTH, 0, 0)
    batch = next(Feed(digits.load_images(0)[0], digits.BATCH).batches())

    def loss_at(name, values):
        model.params[name] = values
        model.step(*batch, 0, loss)
        return loss.item()

    for name in model.params:
        start = model.params[name].to_numpy()
        loss_at(name, start)
        gradient = model.params.grads[name].to_numpy() / digits.BATCH
        nudge = 1e-2 * gradient / np.linalg.norm(gradient)
        slope = (loss_at(name, start + nudge) - loss_at(name, start - nudge)) / 2e-2
        assert slope == pytest.approx(np.linalg.norm(gradient), rel=0.01), name


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--epochs", "0"], "--epochs must be at least 1"),
        (["--plot", "no/such/folder.png"], "a folder that exists"),
        (["--checkpoint", "digits.png"], "must name different files"),
    ],
)
def test_bad_options_get_a_message(monkeypatch, capsys, arguments, text):
    monkeypatch.setattr(sys, "argv", ["digits", *arguments])
    with pytest.raises(SystemExit, match=r"^2$"):
        digits.main()
    assert text in capsys.readouterr().err


@pytest.mark.parametrize(
    ("script", "arguments", "backend", "text"),
    [
        (DIGITS, [], "tpu", "unknown backend 'tpu'"),
        (EMBEDDINGS, ["--seed", "-1"], "", "--seed at least 0"),
        (EMBEDDINGS, [], "tpu", "unknown backend 'tpu'"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(script, arguments, backend, text):
    result = python(script, *arguments, PMAT_BACKEND=backend)
    assert result.returncode == 2
    assert text in result.stderr
    assert "Traceback" not in result.stderr
