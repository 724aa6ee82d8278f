"""What a user gets from a wheel, a source archive or a Git URL, and what it depends on."""

import ast
import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers import need

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FOLDERS = ("consumer", "scoring")
USERS_SCRIPT = """
from blamerank import BlamerankError, Candidate, Lead, LeadSubscriber
import blamerank, scoring
print(scoring.OWNER, blamerank.__file__)
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy of what builds read, so that they leave nothing in the real one."""
    folder = tmp_path / "checkout"
    for name in ("blamerank", *FOLDERS):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def lose_links(checkout):
    """As Git does with `core.symlinks=false`, and many unzip tools."""
    for name in FOLDERS:
        (checkout / "blamerank" / name).unlink()
        (checkout / "blamerank" / name).write_text(f"../{name}")


def build(checkout, kind):
    run(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", checkout)
    [built] = (checkout / "dist").iterdir()
    return built


def install(folder, *what):
    """A new environment that borrows only the dependencies. Returns its bin/, and what came in."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/*/site-packages")
    libraries = [*site.getsitepackages(), Path(pytest.__file__).parents[1]]
    (packages / "dependencies.pth").write_text("\n".join(map(str, libraries)))
    pip = [folder / "bin/python", "-m", "pip", "install", "-q", "--no-deps", "--ignore-installed"]
    run(*pip, "--no-build-isolation", "--no-compile", *what)
    return folder / "bin", {path.name for path in packages.iterdir()} - {"dependencies.pth"}


def run_users_script(programs, folder):
    """Its modules have the names of our two folders. Returns where blamerank came from."""
    (folder / "consumer.py").write_text(USERS_SCRIPT)
    (folder / "scoring.py").write_text("OWNER = 'user'")
    owner, origin = run(programs / "python", "consumer.py", cwd=folder).strip().split(" ", 1)
    assert owner == "user"
    return Path(origin)


@pytest.mark.parametrize("links", ["kept", "lost"])
def test_the_wheel_holds_every_source_file_under_one_name(checkout, links):
    files = [p for top in FOLDERS for p in (checkout / top).rglob("*") if p.is_file()]
    files = [path.relative_to(checkout) for path in files]
    if links == "lost":
        lose_links(checkout)
    packed = [n for n in zipfile.ZipFile(build(checkout, "wheel")).namelist() if "-info/" not in n]
    expected = [*files, "__init__.py", "__main__.py", "py.typed"]
    assert sorted(packed) == sorted(f"blamerank/{path}" for path in expected)


@pytest.mark.extended
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_install_adds_only_blamerank_and_works(checkout, tmp_path, source):
    if source == "git":
        git = [need("git"), "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "t"]):
            run(*git, *step)
    what = f"git+{checkout.as_uri()}" if source == "git" else build(checkout, source)
    # One path for all three, so that the kernels are compiled once.
    folder = tmp_path.parent / "installed"
    programs, added = install(folder, what)
    try:
        shutil.rmtree(checkout)
        assert added == {"blamerank", f"blamerank-{PROJECT['version']}.dist-info"}
        assert run_users_script(programs, tmp_path).is_relative_to(folder)
        for path in folder.glob("lib/*/site-packages/blamerank/**/*.py"):
            os.utime(path, (1e9, 1e9))  # Numba's cache goes by these
        env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        env["NUMBA_CACHE_DIR"] = str(tmp_path.parent / "kernels")
        shown = run(programs / "blamerank", "demo", cwd=tmp_path, env=env)
        assert re.search(r"^\W*1\W+payment\b", shown, re.M), shown
        assert "payment" in (tmp_path / "blamerank-demo.html").read_text()
    finally:
        shutil.rmtree(folder)


@pytest.mark.extended
def test_an_editable_install_works_without_the_links(checkout, tmp_path):
    lose_links(checkout)
    programs, _ = install(tmp_path / "venv", "-e", checkout)
    assert run_users_script(programs, tmp_path).is_relative_to(checkout)


def names(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def imported(*folders):
    """The distributions that the folders' code imports, lazily or not."""
    modules, owners = set(), packages_distributions()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.split(".")[0])
    modules -= {*sys.stdlib_module_names, "blamerank", "tests", "benchmarks", "examples"}
    return {module: names(owners.get(module, [module])) for module in modules}


@pytest.mark.parametrize(
    ("folders", "extras"), [(FOLDERS, ["falkordb"]), (["tests"], ["falkordb", "test"])]
)
def test_every_import_is_a_declared_dependency(folders, extras):
    declared = names(PROJECT["dependencies"])
    declared |= {name for x in extras for name in names(PROJECT["optional-dependencies"][x])}
    assert [m for m, owners in imported(*folders).items() if not owners & declared] == []


def test_every_dependency_is_pinned_with_all_that_it_needs():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = names(line for line in lines if not line.startswith("#"))
    extras = PROJECT["optional-dependencies"]
    waiting = list(map(Requirement, [*PROJECT["dependencies"], *extras["test"]]))
    needed = names([*extras["lint"], *extras["lab"], *extras["falkordb"]])
    linux = {"python_version": "3.11", "sys_platform": "linux", "platform_system": "Linux"}
    seen = set()
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        needed.add(canonicalize_name(wanted.name))
        for inner in map(Requirement, requires(wanted.name) or ()):
            cases = (linux | {"extra": extra} for extra in ("", *wanted.extras))
            if inner.marker is None or any(map(inner.marker.evaluate, cases)):
                waiting.append(inner)
    assert needed - pinned == set()
