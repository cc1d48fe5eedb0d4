"""Compiles several GPU kernels as one source. Starting the compiler takes as long as a small kernel does."""

import copy
from collections import defaultdict

from pmat._ir import kernels as ir
from pmat.backends import _cache

# Their planners need nothing of a device but its compiler.
_KINDS = (ir.Map, ir.Reduce, ir.Scan, ir.Fusion, ir.Gather, ir.Scatter, ir.Draw, ir.Translation)
_MOST_IN_SOURCE = 16  # The cache keeps the whole image for each.


def includes(source):
    return source.partition("\n\n")[0].splitlines()


def joined(sources):
    """One source with the entry points of all."""
    lines = dict.fromkeys(line for source in sources for line in includes(source))
    bodies = (source.partition("\n\n")[2] for source in sources)
    return "\n".join([*lines, *(f"namespace k{number} {{\n{body}}}" for number, body in enumerate(bodies))])


def compile_together(backend, works):
    """Puts the kernels that `backend` would plan for `works` in the cache."""
    compiler, recorder, sources = backend.device.compiler, copy.copy(backend.device), {}
    recorder.function = lambda source, name: sources.setdefault(source, 0)
    for work in works:
        if isinstance(work, _KINDS):
            backend.kernels[type(work)](recorder, work)

    # Only those with the same headers share a source, so that none can lean on another's.
    missing = defaultdict(list)
    for source in sources:
        if not _cache.holds(compiler.key(source)):
            missing[*includes(source)].append(source)
    for alike in missing.values():
        for first in range(0, len(alike), _MOST_IN_SOURCE):
            batch = alike[first : first + _MOST_IN_SOURCE]
            image = compiler.compile(joined(batch))
            for source in batch:
                _cache.store(compiler.key(source), image)
