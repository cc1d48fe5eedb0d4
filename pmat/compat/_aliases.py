"""Making `import` give one of the layers in place of another library's module."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType


@dataclass(frozen=True)
class _Alias(Loader):
    """Answers an import of `name`. An entry in `sys.modules` would leave its package unimported."""

    name: str
    layer: ModuleType

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == self.name else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = self.layer  # An import gives whatever it finds here afterwards.


def replace_module(name: str, layer: ModuleType) -> None:
    """Put `layer` in place of the module `name`, also wherever that module's library has imported it."""
    if (alias := _Alias(name, layer)) not in sys.meta_path:
        sys.meta_path.insert(0, alias)
    old = sys.modules.get(name)
    if old is None or old is layer:
        return
    sys.modules[name] = layer
    replacements = {
        id(getattr(old, each)): getattr(layer, each) for each in layer.__all__ if hasattr(old, each)
    }
    replacements[id(old)] = layer
    library = name.partition(".")[0]
    for module_name, module in sys.modules.copy().items():
        if module_name.partition(".")[0] == library:
            for key, value in list(getattr(module, "__dict__", {}).items()):
                if id(value) in replacements:
                    setattr(module, key, replacements[id(value)])
