"""Factorisations on the GPU: one launch for a stack of small matrices, and else cuSOLVER for each."""

from dataclasses import replace

from pmat._ir import headers
from pmat._ir.kernels import Factorisation, Launch
from pmat.backends import _blocked, _factorising
from pmat.backends._cuda import cusolver, kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._geometry import ceil_div, next_power_of_two
from pmat.backends._render import template

_THREADS, _WARP = 128, 32
_LARGEST_SPILLED_ROOM, _MOST_SPILLED = 1 << 17, 1 << 25  # In words.


def factorise(device: Device, work: Factorisation) -> Launch:
    if _blocked.takes(work):
        return _blocked.Plan(work).launch
    count, m, n = work.inputs[0].shape
    if work.method == "svd" and m < n:
        return _by_the_transpose(device, work)
    room = _factorising.room_words(work)
    shared = headers.integer("gpu/factorise.cuh", "factorise_shared_words")
    spills = room > shared
    # A block is slower than cuSOLVER on one matrix that spills, so it takes many to make up for that.
    if spills and (room > _LARGEST_SPILLED_ROOM or count < n):
        return cusolver.Plan(device, work).launch

    lanes = next_power_of_two(min(max(each.shape[2] for each in work.operands[1:]), _WARP))
    lanes = _THREADS if spills or n > _WARP or work.method in ("pivot", "reflect") else lanes
    teams = 1 if spills else min(_THREADS // lanes, shared // room)
    blocks = ceil_div(_factorising.tasks(work), teams)
    blocks = min(blocks, _MOST_SPILLED // room) if spills else blocks
    pointers = [
        Parameter("void*", "Q", is_written=slot in work.written_slots) for slot in range(_factorising.SLOTS)
    ]
    parameters = [
        Parameter("pm::Factorisation", fixed=_factorising.plan_words(work)),
        Parameter("pm::TeamsInBlock", fixed=[teams, lanes]),
        *pointers,
        Parameter("pm::f64*", "Q", is_written=True),
    ]
    call = template("pm::factorise", _factorising.algorithm(work), spills)
    (run,) = kernel.launchers(device, "gpu/factorise.cuh", [Entry(call, parameters, _THREADS, blocks)])
    absent, spill = [0] * (len(pointers) - len(work.operands)), device.scratch(8 * room * blocks)
    return lambda *operands: run(*operands, *absent, spill() if spills else 0)


def _by_the_transpose(device: Device, work: Factorisation) -> Launch:
    """Both ways to singular values need a tall matrix. Transposing it transposes and exchanges the bases."""
    (values, *bases), (wide,) = work.results, work.inputs
    tall, *bases = (
        each.viewed(each.shape[:1] + each.shape[:0:-1], each.strides[:1] + each.strides[:0:-1])
        for each in (wide, *bases[::-1])
    )
    run = factorise(device, replace(work, inputs=[tall], results=[values, *bases]))

    def launch(failures: Pointer, a: Pointer, s: Pointer, *vectors: Pointer) -> None:
        run(failures, a, s, *vectors[::-1])

    return launch
