"""A hint names only flags that the running command has."""

import ast
import re

import pytest
from kit import ROOT, append, cli_json, edit

from orchestrator.base.errors import hints_fitted_by
from orchestrator.base.findings.splitting import SMALL_GAIN
from orchestrator.cli.parser import COMMANDS, RECIPE_KEYS, CommandHints, flags_of
from orchestrator.cli.report.output import findings_text, to_json
from orchestrator.recipe.model import Project, Recipe
from orchestrator.split.finish.proof import HOW_TO_ACCEPT


def flags_in(hint):
    """Those of a quoted command line are that command's."""
    prose = re.sub(r"`[^`]*`", lambda quoted: quoted[0] if quoted[0].startswith("`-") else "", hint)
    return set(re.findall(r"--[a-z][a-z-]*", prose))


def text_of(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "value" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@pytest.fixture(scope="module")
def sentences():
    """Every sentence in the source that names a flag. The hints are among them."""
    trees = [ast.parse(path.read_text()) for path in (ROOT / "orchestrator").rglob("*.py")]
    texts = {text_of(node) for tree in trees for node in ast.walk(tree)}
    return [text for text in texts if re.fullmatch(r"[A-Z`].*--[a-z].*\.", text)]


@pytest.mark.quick
@pytest.mark.parametrize("command", COMMANDS)
def test_no_hint_names_a_flag_that_the_command_lacks(command, sentences):
    ours = set().union(*map(flags_of, COMMANDS))
    assert len(sentences) > 50
    for hint in sentences:
        named = flags_in(hint)
        fitted = CommandHints(command).fit(hint) or ""
        if named <= flags_of(command):
            assert fitted == hint
        elif named <= ours:
            assert flags_in(fitted) <= flags_of(command), hint


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "hint", "expected"),
    [
        ("split", HOW_TO_ACCEPT, HOW_TO_ACCEPT),
        ("develop", "Pass it with --accept CODE.", "Pass it with `check.accept` in the recipe."),
        ("develop", "With --accept too-big it goes.", "With `too-big` under `check.accept` in the recipe it goes."),
        ("native", "Try `--relocate bindings`.", 'Try `split.relocate = "bindings"` in the recipe.'),
        ("all", "Give --runner, or set `verify.runners`.", "Set `verify.runners`."),
        ("nightly", "Set `a`, or give --set-version. Then retry.", "Set `a`. Then retry."),
        ("all", "`--dry-run -v` lists the files.", None),
        ("match", "Use `--relocate libraries`.", None),
        ("all", "Run `verify --source DIR`.", "Run `verify --source DIR`."),
        ("check", "Sign it, last: codesign --force --sign -", "Sign it, last: codesign --force --sign -"),
        ("check", "Remove /tmp/a--force.", "Remove /tmp/a--force."),
    ],
)
def test_a_flag_gives_way_to_its_recipe_key_or_goes(command, hint, expected):
    assert CommandHints(command).fit(hint) == expected


@pytest.mark.quick
def test_the_recipe_has_the_keys_that_hints_name():
    recipe = Recipe(project=Project(name="demo"))
    for key in RECIPE_KEYS.values():
        table, name = key.replace("-", "_").split(".")
        assert hasattr(getattr(recipe, table), name)


def test_errors_are_worded_for_their_command(tiny):
    edit(tiny.recipe, 'version-file = "version.txt"', "")
    append(tiny.recipe, "[native.cmake]\n")
    assert "--set-version" in tiny("native", status=2).stderr
    hint = cli_json(*tiny.arguments("nightly"), status=2)["error"]["hint"]
    assert hint == "Set `project.version-file` in the recipe."


@pytest.mark.quick
def test_findings_are_worded_for_their_command_as_text_and_as_json():
    finding = SMALL_GAIN.finding("Little is shared.", "Look again. `--dry-run` shows what stays.")
    for command, has_the_flag in (("split", True), ("all", False)):
        with hints_fitted_by(CommandHints(command).fit):
            for shown in (findings_text([finding]), to_json(findings=[finding])):
                assert "Look again." in shown
                assert ("--dry-run" in shown) == has_the_flag
