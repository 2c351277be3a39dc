"""split-build itself, installed as users install tools, and run outside the checkout with nothing activated."""

import os
import shutil
import sys

import pytest
from kit import ROOT, Venv, pair_in, run

BARE = {"PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    clone = folder / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "dist", "*.egg-info", "__pycache__"))
    shutil.rmtree(clone / "build", ignore_errors=True)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", *command, cwd=clone)
    run("uv", "build", "--python", sys.executable, "--out-dir", folder, clone)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize(
    ("form", "installer"),
    [("wheel", "pip"), ("sdist", "uv tool"), pytest.param("git", "uv tool", marks=pytest.mark.slow)],
)
def test_it_runs_all_with_its_bundled_recipe_and_helpers(forms, tmp_path, form, installer):
    if installer == "pip":
        venv = Venv(tmp_path / "tool")
        run(sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-compile", forms[form])
        program = venv.path / "bin/split-build"
    else:
        env = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
        run("uv", "tool", "install", "--python", sys.executable, forms[form], env=env)
        program = tmp_path / "bin/split-build"
    run(program, "all", "minitorch", "--cache-dir", tmp_path / "cache", cwd=tmp_path, env=BARE)
    assert len(pair_in(tmp_path / "dist")) == 2
    assert "BUILD_PYTHON=0" in run(program, "plan", "--recipe", "pytorch", cwd=tmp_path, env=BARE).stdout


def test_a_user_who_is_not_root(tiny):
    """Root keeps its id, so that it can still reach this interpreter, and loses every privilege."""
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    run("chmod", "-R", "a-w", tiny.source)
    run(*unprivileged, sys.executable, "-m", "orchestrator", *tiny.arguments("all"))
    tiny.out = tiny.source / "dist"
    error = run(*unprivileged, sys.executable, "-m", "orchestrator", *tiny.arguments("all", "-q"), status=2).stderr
    assert error.startswith("error: Permission denied")
