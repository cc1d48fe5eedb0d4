"""Train a restricted Boltzmann machine on handwritten digits, on whichever backend PMAT_BACKEND names.

Apart from `install()` and the line that names the backend, this is a plain cudamat program.

The data is scikit-learn's copy of 1,797 images from "Optical Recognition of Handwritten Digits", which
E. Alpaydin (1998) gave to the UCI Machine Learning Repository.
"""

import argparse
import sys
from typing import TYPE_CHECKING

import numpy as np

import pmat.compat.cudamat

pmat.compat.cudamat.install()

if TYPE_CHECKING:
    from pmat.compat import cudamat as cm
else:
    import cudamat as cm

try:
    from sklearn.datasets import load_digits
except ModuleNotFoundError as error:
    sys.exit(f"{error}; install what the examples need with: pip install '.[examples]'")

VISIBLE, HIDDEN, BATCH, HELD_OUT = 64, 48, 50, 297
RATE, MOMENTUM = 0.1, 0.9


def load_images(seed: int) -> tuple[cm.CUDAMatrix, cm.CUDAMatrix]:
    """Images with pixels from 0 to 1, one in each column: those to train on, then those held out."""
    images = cm.CUDAMatrix(np.random.default_rng(seed).permutation(load_digits().data / 16).T)
    return images.slice(HELD_OUT, images.shape[1]), images.slice(0, HELD_OUT)


class RBM:
    """Learns by one step of contrastive divergence, with momentum. A step allocates no matrix."""

    def __init__(self) -> None:
        shapes = (VISIBLE, HIDDEN), (VISIBLE, 1), (HIDDEN, 1)
        self.parameters = [cm.empty(shape).assign(0) for shape in shapes]
        self.velocities = [cm.empty(shape).assign(0) for shape in shapes]
        self.weights, self.visible_bias, self.hidden_bias = self.parameters
        self.weights.fill_with_randn().mult(0.1)
        self.visible = cm.empty((VISIBLE, BATCH))
        self.hidden, self.draws = cm.empty((HIDDEN, BATCH)), cm.empty((HIDDEN, BATCH))

    def up(self, visible: cm.CUDAMatrix, target: cm.CUDAMatrix | None = None) -> cm.CUDAMatrix:
        return cm.dot(self.weights.T, visible, target).add_col_vec(self.hidden_bias).apply_sigmoid()

    def down(self, hidden: cm.CUDAMatrix, target: cm.CUDAMatrix | None = None) -> cm.CUDAMatrix:
        return cm.dot(self.weights, hidden, target).add_col_vec(self.visible_bias).apply_sigmoid()

    def add_statistics(self, visible: cm.CUDAMatrix, mult: float, beta: float) -> None:
        self.up(visible, self.hidden)
        weights, visible_bias, hidden_bias = self.velocities
        weights.add_dot(visible, self.hidden.T, mult, beta)
        visible_bias.add_sums(visible, 1, mult, beta)
        hidden_bias.add_sums(self.hidden, 1, mult, beta)

    def step(self, images: cm.CUDAMatrix) -> None:
        self.add_statistics(images, mult=1, beta=MOMENTUM)
        sample = self.draws.fill_with_rand().less_than(self.hidden)
        self.add_statistics(self.down(sample, self.visible), mult=-1, beta=1)
        for parameter, velocity in zip(self.parameters, self.velocities, strict=True):
            parameter.add_mult(velocity, RATE / BATCH)

    def error(self, images: cm.CUDAMatrix) -> float:
        """The mean squared error of a pixel, after a pass up and down."""
        return self.down(self.up(images)).subtract(images).euclid_norm() ** 2 / (VISIBLE * images.shape[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10, metavar="N", help="default: 10")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    options = parser.parse_args()
    if options.epochs < 1 or options.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")

    try:
        cm.cublas_init()
        cm.CUDAMatrix.init_random(options.seed)
        print(f"backend {pmat.get_backend()}\nepoch  held-out reconstruction error")
        (training, held_out), model = load_images(options.seed), RBM()
        print(f"{0:5}  {model.error(held_out):.5f}")
        for epoch in range(1, options.epochs + 1):
            for start in range(0, training.shape[1], BATCH):
                model.step(training.slice(start, start + BATCH))
            print(f"{epoch:5}  {model.error(held_out):.5f}")
        cm.cublas_shutdown()
    except cm.CUDAMatException as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
