"""The workflow to copy: its scripts run here as they stand, outside a container."""

import json
import os
import platform
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from kit import ROOT, append, cli_json, edit, run, write
from release_kit import assert_installable

from orchestrator.cli.parser import parse

WORKFLOW = (ROOT / "recipes/github-nightly.yml").read_text()
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C"]
STATIC_VERSION = 'version=Path("version.txt").read_text().strip()'


def script_with(words):
    blocks = re.findall(r"run: \|\n((?: {10}.*\n)+)", WORKFLOW)
    return textwrap.dedent(next(block for block in blocks if words in block))


def planned_version(build):
    plan = cli_json(*build.arguments("plan", "--format=github", "--nightly", "--date=2025-03-04"))
    return plan["python"]["include"][0]["args"][-1].removeprefix("--set-version=").removesuffix(".dev20250304")


def commit(build, *tags):
    for command in (["init", "-q"], ["add", "."], ["commit", "--allow-empty", "-qm", "Edit"]):
        run(*GIT, build.source, *command)
    for tag in tags:
        run(*GIT, build.source, "tag", tag)


@pytest.mark.quick
def test_every_job_that_plans_or_builds_runs_in_the_image_of_the_platform():
    (plat,) = re.findall(r"^  PLAT: (\S+)", WORKFLOW, re.M)
    assert re.findall(r"^    container: \S+/(\S+)", WORKFLOW, re.M) == [plat] * 3


@pytest.mark.parametrize(
    "artifact", ["artifacts/python-default-0", "artifacts"], ids=["one of several", "the only one"]
)
def test_its_scripts_publish_a_project_that_has_no_recipe(tiny, tmp_path, artifact):
    tiny.recipe.unlink()
    plat = f"manylinux_2_34_{platform.machine()}"
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPLIT_BUILD_CACHE_DIR": str(tiny.cache),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "INDEX_URL": str(tmp_path / "index"),
        "PLAT": plat,
        "PYTHONS": "3.12 3.13",
        "SERIAL": "1",
    }
    run("bash", "-ec", script_with("split-build plan"), cwd=tiny.source, env=env)
    (line,) = (tmp_path / "output").read_text().splitlines()
    (job,) = json.loads(line.removeprefix("jobs="))["python"]["include"]
    assert f"--plat={plat}" in job["args"]
    (run_job,) = re.findall(r"RUN_JOB: (.*)", WORKFLOW)
    run(sys.executable, "-c", run_job, cwd=tiny.source, env={**env, "ARGS": json.dumps(job["args"])})
    shutil.copytree(tiny.source / "dist", tmp_path / artifact)
    run("bash", "-ec", script_with("split-build publish"), cwd=tmp_path, env=env)
    assert_installable(tmp_path / "index/default")
    published = [path.name for path in (tmp_path / "index").rglob("tiny-*.whl")]
    assert len(published) == 2
    assert all(name.startswith("tiny-1.0.dev") and "manylinux" in name for name in published)


def test_the_backend_tells_the_version_and_nothing_is_built(tiny):
    edit(tiny.recipe, 'version-file = "version.txt"', "")
    append(tiny.source / "core/core.c", "#error not to be compiled\n")
    commit(tiny, "v9.0")
    before = tiny.listing()
    assert planned_version(tiny) == "1.0"
    assert tiny.listing() == before


def test_the_tags_tell_the_version_where_the_backend_cannot(tiny):
    edit(tiny.recipe, 'version-file = "version.txt"', "")
    edit(tiny.source / "setup.py", STATIC_VERSION, "use_scm_version=True")
    write(tiny.source, {"pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "absent"\n'})
    commit(tiny, "tiny-2.5.0")
    assert planned_version(tiny) == "2.5.0"
    commit(tiny, "nightly")
    assert planned_version(tiny) == "2.5.1"


@pytest.mark.quick
def test_the_layout_reaches_the_jobs_and_only_auto_needs_the_index(tiny):
    append(tiny.recipe, '[build]\nmode = "whole"\n')
    for layout, command in (("bindings", "all"), ("auto", "nightly")):
        plan = cli_json(*tiny.arguments("plan", "--format=github", "--nightly", "--index=i", f"--relocate={layout}"))
        (job,) = plan["python"]["include"]
        assert job["args"][1] == command
        assert parse(job["args"][1:]).relocate == layout
