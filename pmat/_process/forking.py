"""Keeps `fork` away from the moments at which it would leave the child, or the parent, stuck."""

import os
import threading

no_fork = threading.RLock()
"""A fork waits while another thread holds this. Hold it round a lazy import, whose own lock no child could
ever take, and round any other short step that must not be copied half done. Never hold it for a compile."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )
