"""Exchange with PyTorch on the CPU. gpu_libraries.py has its CUDA half."""

import gc
import weakref

import numpy as np
import pytest
import torch

import pmat
from pmat import PMAT
from pmat._ir.dtypes import SUPPORTED
from tests.parity.harness import assert_same_bits

VALUES = np.arange(12.0).reshape(3, 4)
VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2], lambda a: a[1, 2, ...], lambda a: a[:0]]


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_memory_is_shared_both_ways(dtype):
    before, after = VALUES.astype(dtype), VALUES[::-1].astype(dtype)
    for view in VIEWS:
        x, tensor = PMAT(before, "numpy"), torch.tensor(before)
        given, taken = torch.from_dlpack(view(x)), pmat.from_dlpack(view(tensor))
        given.copy_(torch.tensor(view(after)))
        taken.overwrite(view(after))
        assert_same_bits(view(x), view(after))
        assert_same_bits(view(tensor).numpy(), view(after))


def test_old_style_capsules_go_both_ways():
    tensor, x = torch.zeros(3), pmat.zeros(3, typ="numpy")
    pmat.from_dlpack(torch.utils.dlpack.to_dlpack(tensor)).fill(1)
    torch.from_dlpack(x.__dlpack__()).fill_(2)
    assert (tensor.tolist(), x.mat.tolist()) == ([1] * 3, [2] * 3)


def test_the_memory_lives_as_long_as_either_side_holds_it():
    source = VALUES.copy()
    memory = weakref.ref(source)
    held = torch.from_dlpack(pmat.from_dlpack(torch.from_numpy(source))[1:])[1]
    del source
    gc.collect()
    assert memory() is not None
    assert held.tolist() == [8, 9, 10, 11]
    del held
    assert memory() is None


def test_a_tensor_is_host_data_like_any_other(path):
    tensor = torch.tensor(VALUES)
    copied, shared = PMAT(tensor.T), PMAT(tensor, "numpy", copy=False)
    tensor += 1
    assert copied.typ == pmat.get_backend()
    assert_same_bits(copied, VALUES.T)
    assert_same_bits(shared, VALUES + 1)
    assert_same_bits(tensor + copied.T, 2 * VALUES + 1)
    assert_same_bits(PMAT(tensor.half(), "numpy", dtype="float64"), VALUES + 1)


def test_an_expanded_tensor_is_read_only():
    x = pmat.from_dlpack(torch.arange(3).expand(2, 3))
    assert x.to_numpy().tolist() == [[0, 1, 2]] * 2
    with pytest.raises(ValueError, match=r"^fill: the target is read-only"):
        x.fill(0)


def test_a_reversed_view_is_copied_for_pytorch_which_would_abort_on_it():
    x = PMAT(VALUES, "numpy")[::-1]
    for convert in (torch.from_dlpack, torch.as_tensor, torch.asarray, torch.tensor):
        assert_same_bits(convert(x).numpy(), VALUES[::-1])
    with pytest.raises(BufferError, match=r"^__dlpack__: copy=False .* a reversed view"):
        torch.from_dlpack(x, copy=False)


@pytest.mark.parametrize(
    ("name", "call", "kind"),
    [
        ("PMAT", PMAT, ValueError),
        ("PMAT", lambda tensor: PMAT(tensor, copy=False), ValueError),
        ("add", lambda tensor: PMAT([1.0]) + tensor, ValueError),
        ("from_dlpack", pmat.from_dlpack, BufferError),
    ],
)
def test_pytorchs_refusals_are_passed_on_with_their_cure(name, call, kind):
    with pytest.raises(kind, match=f"^{name}: the Tensor refused .*detach"):
        call(torch.ones(1, requires_grad=True))
    with pytest.raises(TypeError, match=f"(?i)^{name}: .*bfloat16"):
        call(torch.ones(1, dtype=torch.bfloat16))


def test_a_reversed_gpu_view_hides_the_interface_on_which_pytorch_would_abort(cuda):
    x = PMAT(VALUES)
    assert hasattr(x.T, "__cuda_array_interface__")
    assert not hasattr(x[::-1], "__cuda_array_interface__")


def test_what_a_capsule_cannot_carry_is_refused():
    with pytest.raises(BufferError, match=r"^from_dlpack: .*resolve_neg"):
        pmat.from_dlpack(torch.tensor([1 + 2j]).conj().imag)
    with pytest.raises(ValueError, match=r"^from_dlpack: .*masked"):
        pmat.from_dlpack(np.ma.array([1.0, 2.0], mask=[False, True]))
