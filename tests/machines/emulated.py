"""A host backend whose planners run here, and whose kernels run on an emulated machine.

A machine has `memory`, which is sliced as an array of bytes is. `base`, `limit` and `services` are its own
addresses of that, of the limit on threads and of the pool's functions. `run` takes what `find` gave for a
kernel, and the offsets in `memory` of its table and its words.
"""

import ctypes
import struct
from contextlib import contextmanager
from unittest import mock

import numpy as np

from pmat._ir.dtypes import quietly
from pmat._ir.memory import host_address
from pmat._process import threads
from pmat.backends import _render
from pmat.backends._numpy import launching, loops
from pmat.backends._numpy.by_loops import NotBuiltError
from pmat.backends._numpy.storage import _block
from tests.machines import hosts

MEMORY_BYTES = 1 << 28


class _Toolchain:
    threads, lacks, may_compile = 2, None, False

    def __init__(self, machine):
        self._machine, self.services = machine, machine.services

    def kernel(self, *description, **keywords):
        kernel = loops.Kernel.of(*description, **keywords)
        if (found := self._machine.find(kernel)) is None:
            raise NotBuiltError(kernel)
        return found

    def launcher(self, kernel, table, operands, scratch_bytes):
        pack = struct.Struct(f"={''.join(map(_render.word_format, operands))}Q").pack
        limits = (_render.words([each]) for each in (ctypes.addressof(threads.limit), self._machine.limit))
        table = table.replace(*limits)
        return lambda *arguments: quietly(self._launch, kernel, table, pack, scratch_bytes, arguments)

    def _launch(self, kernel, table, pack, scratch_bytes, arguments):
        """Whole blocks go there and back, so views overlap as they do here."""
        memory, base, end, places = self._machine.memory, self._machine.base, 0, {}

        def put(data):
            nonlocal end
            start = end + 64 - end % 64
            end = start + len(data)
            memory[start:end] = np.frombuffer(data, np.uint8)
            return start

        def word(argument):
            if type(argument) is not np.ndarray:
                return argument
            block = _block(argument)
            if id(block) not in places:
                contents = block.ravel("K").view(np.uint8)
                places[id(block)] = put(contents), contents
            return base + places[id(block)][0] + host_address(argument) - host_address(block)

        words = pack(*map(word, arguments), base + put(bytes(scratch_bytes)))
        self._machine.run(kernel, put(table), put(words))
        for start, contents in places.values():
            if contents.flags.writeable:
                contents[:] = memory[start : start + len(contents)]


@contextmanager
def backend_on(machine):
    toolchain = _Toolchain(machine)
    with mock.patch.multiple(launching, extension=None, _python_launcher=toolchain.launcher):
        yield hosts.host(toolchain)
