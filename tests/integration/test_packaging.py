"""An installed pmat finds its kernel sources, far from any checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import paths
from tests.processes import ROOT


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of what a release is built from, so that no build leaves anything in the checkout."""
    folder = tmp_path / "source"
    for name in ("pmat", "cuda_src"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so", "loops")
        )
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def as_wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # By way of an sdist, which tests that too.
    (wheel,) = source.glob("dist/*.whl")
    assert wheel.stat().st_size < 10e6
    return wheel


def as_git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add everything"]):
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize(("package", "has_compiler"), [(as_wheel, True), (as_git_url, False)])
def test_an_installed_copy_runs(source, tmp_path, package, has_compiler, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0 -g0")  # Every other test runs the optimised extension.
    if not has_compiler:
        monkeypatch.setenv("CC", "false")
        monkeypatch.setenv("CXX", "false")
    site = tmp_path / "site"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
    ]
    run(*pip, "--target", site, package(source))  # The tests' kernel cache already has the loops.
    monkeypatch.delenv("CXX", raising=False)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    sources = {"cuda_src" / path for path in files(source / "cuda_src")}
    extension = Path("_native", "_extension" + sysconfig.get_config_var("EXT_SUFFIX"))
    loops = {path for path in files(site / "pmat") if path.parent == Path("_native", "loops")}
    assert files(site / "pmat") - {extension} - loops == files(source / "pmat") | sources
    assert (site / "pmat" / extension).exists() == bool(loops) == has_compiler
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"pmat"}
    shutil.rmtree(source)

    script = (
        "import pmat; print(pmat.__file__, pmat.zeros(4).softmax(0).sum().item(), pmat.training.__name__)"
    )
    for backend in ["numpy"] if paths.why_no_cuda else ["numpy", "cuda"]:
        variables = {**os.environ, "PYTHONPATH": str(site), "PMAT_BACKEND": backend}
        if (
            has_compiler and backend == "numpy"
        ):  # A wheel needs none, and would warn if it looked for this one.
            variables["CXX"] = "false"
        printed = run(sys.executable, "-W", "error", "-c", script, cwd=tmp_path, env=variables)
        assert printed.strip() == f"{site / 'pmat' / '__init__.py'} 1.0 pmat.training"
