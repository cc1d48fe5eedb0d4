"""Sections that a family of calls shares are written once, and `help` shows them in each."""

import inspect
import re
from collections.abc import Callable


def complete(function: Callable[..., object], meanings: dict[str, str], returns: str, raises: str) -> None:
    """Add the sections that the docstring lacks. `meanings` describes parameters by name."""
    if function.__doc__ is None:
        return
    summary, *parts = re.split(r"\n\n(\w+):\n    ", inspect.cleandoc(function.__doc__))
    types = function.__annotations__
    sections = {
        "Args": "\n    ".join(f"{name}: {meanings[name]}" for name in types if name in meanings),
        "Returns": "" if types["return"] in (None, "None") else returns,
        "Raises": raises,
    }
    sections.update(zip(parts[::2], parts[1::2], strict=True))
    function.__doc__ = summary + "".join(
        f"\n\n{head}:\n    {text}" for head, text in sections.items() if text
    )
