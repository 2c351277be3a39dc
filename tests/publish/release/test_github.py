"""The action and the workflow to copy. Their scripts run here as they stand; GitHub itself does not."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from kit import (
    CP,
    PLATFORM,
    ROOT,
    TOOLS,
    Venv,
    cli,
    library,
    make_wheel,
    module_code,
    require,
    run,
    write,
)
from release_kit import MAC, index_server, whole

WORKFLOW = yaml.safe_load((ROOT / "recipes/github-release.yml").read_text())
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
PROJECT = {"pyproject.toml": '[project]\nname = "demo"\nversion = "1.0"', "demo/__init__.py": ""}


def run_step(steps, name, folder, **variables):
    (step,) = [step for step in steps if step.get("name", "").startswith(name)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # As GitHub runs a step with `shell: bash`.
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return run(*command, cwd=folder, env={"PATH": path, **{name: str(value) for name, value in variables.items()}})


def test_actionlint_passes_the_workflows_and_the_action(tmp_path):
    require(actionlint := TOOLS / "programs/bin/actionlint")
    run("git", "init", "--quiet", tmp_path)
    write(tmp_path, {f".github/workflows/{path.name}": path.read_text() for path in ROOT.glob("recipes/*.yml")})
    write(tmp_path, {"split-build/action.yml": (ROOT / "action.yml").read_text()})
    run(actionlint, cwd=tmp_path)


@pytest.mark.parametrize("layouts", [[None], ["libraries"], ["bindings"], ["libraries", "bindings", None]], ids=str)
def test_the_workflow_uploads_whatever_the_cuts_gave(tmp_path, demo_files, layouts):
    tag = f"{CP}-{CP}-{PLATFORM.replace('linux', 'manylinux_2_34')}"
    wheels = [make_wheel(tmp_path, demo_files, tag=tag), arm_wheel(tmp_path), whole(tmp_path, MAC, python=f"{CP}-{CP}")]
    for number, (wheel, layout) in enumerate(zip(wheels, layouts, strict=False)):
        artifact = tmp_path / "built" / (f"built-{number}" if len(layouts) > 1 else "")
        if layout:
            cli("split", wheel, "--relocate", layout, "--out", artifact)
        else:
            write(artifact, {wheel.name: ""})
            shutil.copy(wheel, artifact)
    write(tmp_path / "project", PROJECT)
    run_step(WORKFLOW["jobs"]["release"]["steps"], "Make the files", tmp_path)
    with index_server(tmp_path / "served") as url:
        login = {"UV_PUBLISH_URL": url, "UV_PUBLISH_USERNAME": "tester", "UV_PUBLISH_PASSWORD": "none"}
        run_step(WORKFLOW["jobs"]["upload"]["steps"], "Upload", tmp_path / "release", **login)
        venv = Venv(tmp_path / "env")
        venv.pip("install", "--no-config", "--default-index", f"{url}simple/", "demo")
    assert venv.output("import demo; print(demo.answer())") == "42"
    uploads = sorted((tmp_path / "served").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    steps = [3 if path.suffix == ".gz" else 2 if path.name.startswith("demo-") else 1 for path in uploads]
    assert steps == sorted(steps) and set(steps) == ({1, 2, 3} if layouts[0] else {2, 3})


def arm_wheel(folder):
    require("aarch64-linux-gnu-gcc")
    code = "void *PyLong_FromLong(long); void *PyInit__C(void) { return PyLong_FromLong(1); }"
    module = library(folder / "arm.so", code, soname=False, compiler=["aarch64-linux-gnu-gcc"])
    files = {"demo/__init__.py": "", f"demo/_C.cpython-{CP[2:]}-aarch64-linux-gnu.so": module}
    return make_wheel(folder, files, tag=f"{CP}-{CP}-manylinux_2_34_aarch64")


@pytest.mark.slow
@pytest.mark.skipif("CIBW_MANYLINUX_X86_64_IMAGE" not in os.environ, reason="needs a container image")
def test_the_action_installs_from_its_own_checkout_and_builds(tmp_path):
    steps, checkout = ACTION["runs"]["steps"], tmp_path / "split-build"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "dist", "tests"))
    runner = {"RUNNER_TEMP": tmp_path / "temp", "GITHUB_PATH": tmp_path / "path", "GITHUB_ACTION_PATH": checkout}
    run_step(steps, "Install split-build", tmp_path, PYTHON=sys.executable, **runner)
    setup = 'import setuptools as s; s.setup(packages=["demo"], ext_modules=[s.Extension("demo._C", ["_C.c"])])'
    project = write(tmp_path / "project", PROJECT | {"setup.py": setup, "_C.c": module_code("_C", "42", "")})
    inputs = {"SOURCE": ".", "OUT": "../it's built", "ARGUMENTS": "--no-verify -- --only 'cp312-manylinux_x86_64'"}
    path = f"{(tmp_path / 'path').read_text().strip()}:/usr/bin:/usr/sbin"
    run_step(steps, "Build", project, PYTHON=sys.executable, PATH=path, CIBW_ARCHS="", **inputs)
    assert len(list(tmp_path.glob("it's built/demo-1.0-cp312-*.whl"))) == 1
