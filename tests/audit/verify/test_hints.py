"""What `verify` advises when a module is missing."""

import json

import pytest
from kit import cli_json, edit, make_wheel, write

from orchestrator.audit.verify.imports import missing_dependency


@pytest.mark.quick
@pytest.mark.parametrize(
    ("error", "module"),
    [
        ("ModuleNotFoundError: No module named 'numpy'", "numpy"),
        ("/env/bin/python: No module named pytest", "pytest"),
        ("No module named 'demos'", "demos"),
        ("No module named 'space.theirs'", "space.theirs"),
        ("No module named 'demo'", None),
        ("No module named 'demo._C'", None),
        ("No module named 'space'", None),
        ("No module named 'space.ours.inner'", None),
        ("No module named '_tkinter'", None),
        ("ImportError: cannot import name 'x' from 'numpy'", None),
    ],
)
def test_only_another_distributions_module_is_a_dependency(error, module):
    assert missing_dependency(error, {"demo", "space.ours"}) == module


def hint_of(code, *arguments):
    (finding,) = [item for item in cli_json("verify", *arguments, status=1)["findings"] if item["code"] == code]
    return finding["hint"]


def test_a_failed_import_points_first_to_the_metadata(tmp_path, demo_files):
    wheel = make_wheel(tmp_path, {**demo_files, "demo/__init__.py": "import helper"})
    hint = hint_of("import-failed", wheel)
    assert "needs helper at run time" in hint
    assert hint.index("the project's metadata") < hint.index("`verify.requires`")


def test_the_projects_own_module_gets_no_such_hint(tmp_path, demo_files):
    wheel = make_wheel(tmp_path, {**demo_files, "demo/__init__.py": "import demo.lost"})
    assert hint_of("import-failed", wheel).startswith("See ")


def test_a_failed_command_points_first_to_the_recipe_and_that_mends_it(tmp_path, demo):
    commands = json.dumps([["{python}", "-m", "helper"]])
    recipe = write(tmp_path, {"r.toml": f'[project]\nname = "demo"\n[verify]\ncommands = {commands}\n'}) / "r.toml"
    hint = hint_of("command-failed", demo, "--recipe", recipe)
    assert hint.startswith("Add the distribution that supplies helper to `verify.requires`.")
    helper = make_wheel(tmp_path / "helper", {"helper.py": ""}, "helper", tag="py3-none-any")
    edit(recipe, "[verify]\n", f'[verify]\nrequires = ["helper @ {helper.as_uri()}"]\n')
    assert cli_json("verify", demo, "--recipe", recipe)["verified"]


def test_a_build_that_only_imports_says_that_the_key_needs_the_flag(tiny):
    write(tiny.source, {"tiny/__init__.py": "import helper"})
    tiny("native")
    done = tiny("python", status=1)
    assert "`verify.requires`, which is installed only with --verify" in " ".join((done.stdout + done.stderr).split())
