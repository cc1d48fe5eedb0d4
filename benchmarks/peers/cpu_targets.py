"""The CPU's speed targets, each at an awkward size and a round one."""

from collections.abc import Iterator
from functools import partial

from benchmarks.peers import floors, targets, workloads
from benchmarks.peers.contest import Contest, Twin
from benchmarks.peers.libraries import peer_names
from benchmarks.peers.targets import Case, Target
from benchmarks.report import Sections, dimensions

LARGE = [(4001, 4003), (4096, 4096)]


def cases() -> Iterator[Case]:
    for dtype in ("float32", "float64"):
        for shape in LARGE:
            make = partial(workloads.chain, shape, dtype)
            parts = floors.chain(shape, dtype) if dtype == "float32" else []
            yield Case(f"fused chain, {dtype}, {dimensions(shape)}", make, [Target(1.2)], parts=parts)
    for axis, dtype, shapes, speed in [
        (0, "float64", [(51, 199_999), (50, 200_000)], 1.5),
        (1, "float32", [(9001, 1003), (9000, 1024)], 1.0),
    ]:
        for shape in shapes:
            make = partial(workloads.softmax, axis, shape, dtype)
            yield Case(f"`softmax({axis})`, {dtype}, {dimensions(shape)}", make, [Target(speed)])
    for dtype in ("float32", "float64"):
        for shape in LARGE:  # JAX has no Fortran order, so its lines lie along memory.
            make = partial(workloads.softmax, 1, shape, dtype, "F")
            label = f"`softmax(1)`, Fortran order, {dtype}, {dimensions(shape)}"
            parts = floors.softmax(shape, dtype) if dtype == "float64" else []
            yield Case(label, make, [Target(1, "JAX")], parts=parts)
    for count in (100_003, 100_000):
        make = partial(workloads.logit_gradient, count)
        label = f"fused logit gradient, float64, {count:,} choosers"
        yield Case(label, make, [Target(3)], parts=floors.logit_gradient(count))
    for shape in [(150_001, 101), (150_000, 100)]:
        make = partial(workloads.scatter_add, *shape)
        yield Case(f"scatter-add, float32, {dimensions(shape)}", make, [Target(1.2)])
    for count in (4001, 4096):
        make = partial(workloads.translations, count)
        parts = floors.translations(count, workloads.TARGET_WIDTH)
        yield Case(f"translations, float32, {count:,} images", make, [Target(1.3)], parts=parts)
    for count in (4001, 4096):
        make = partial(workloads.translated_columns, count, "C")
        twin = Twin("pmat in Fortran order", partial(workloads.translated_columns, count, "F"))
        label = f"translations, C order, float32, {count:,} images"
        yield Case(label, make, [Target(0.5)], twin, floors.translations(count, workloads.SOURCE_WIDTH))
    for kind in ("exp", "log", "add_col_vec", "divide_by_row"):
        for dtype in ("float32", "float64"):
            for shape in LARGE:
                make = partial(workloads.elementwise, kind, shape, dtype)
                yield Case(f"`{kind}`, {dtype}, {dimensions(shape)}", make, [Target(0.95)])
    for axis in (0, 1):
        for shape in LARGE:
            make = partial(workloads.total, axis, shape, "float32")
            yield Case(f"`sum({axis})`, float32, {dimensions(shape)}", make, [Target(0.9)])
    for shape in [(3, 5), (4, 4)]:
        make = partial(workloads.elementwise, "add", shape, "float64")
        yield Case(f"`add`, float64, {dimensions(shape)}", make, [Target(1, "PyTorch"), Target(0.4, "NumPy")])


def measure(contest: Contest) -> Sections:
    wanted = [case for case in cases() if contest.wants(f"target {case.label}")]
    results = [(case, contest.run(case.label, case.make, case.twin, case.parts)) for case in wanted]
    return targets.tables("cpu", results, peer_names("numpy"))
