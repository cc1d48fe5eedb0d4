import ast
from pathlib import Path

import pmat
from pmat import compat
from tests.processes import output_of

FILES = sorted(Path(compat.__file__).parent.rglob("*.py"))


def private_uses(source):
    members = {name for name in dir(pmat.PMAT) if name.startswith("_") and not name.endswith("__")}
    public = {"pmat", *(f"pmat.{name}" for name in pmat.__all__)}
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{'pmat.' * node.level}{node.module}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "pmat":
            names = [f"pmat.{node.attr}"]
        elif isinstance(node, ast.Attribute) and node.attr in members:
            yield node.attr
        ours = [name for name in names if name.startswith("pmat.") and not name.startswith("pmat.compat.")]
        yield from (name for name in ours if name not in public)


def test_the_layers_are_built_on_the_public_api_alone():
    assert {"urbansim.py", "_matrix.py"} <= {file.name for file in FILES}
    assert [(file.name, use) for file in FILES for use in private_uses(file.read_text())] == []


def test_that_check_sees_each_kind_of_private_use():
    sources = [
        "import pmat._runtime",
        "from pmat._ops import unary",
        "from .._ops import unary",
        "pmat._runtime.stats",
        "x._layout",
    ]
    assert all(list(private_uses(source)) for source in sources)


def test_pickles_name_cudamats_functions_by_public_paths_and_older_ones_open():
    script = """
        import pickle, pmat
        old = [b"_functions\\nsigmoid", b"_runtime\\ncublas_init", b"_matrix\\nreformat"]
        for function in (pickle.loads(b"cpmat.compat.cudamat." + name + b"\\n.") for name in old):
            assert function is getattr(pmat.compat.cudamat, function.__name__)
            print(pickle.dumps(function, 0).split()[0].decode())
    """
    assert output_of(script).split() == ["cpmat.compat.cudamat"] * 3


def test_the_layers_load_only_when_asked_for_and_load_nothing_heavy():
    script = """
        import sys
        print("pmat.compat" in sys.modules)
        from pmat.compat import cudamat, urbansim
        cudamat.install(), urbansim.install()
        heavy = "numpy.random", "pycuda", "pandas", "urbansim", "choicemodels"
        print([name for name in heavy if name in sys.modules])
    """
    assert output_of(script).splitlines() == ["False", "[]"]
