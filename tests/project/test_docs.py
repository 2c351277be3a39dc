"""The manual is true."""

import json
import re
import shlex
import shutil
import sys
import tomllib

import msgspec
import pytest
from kit import ROOT, cli_json, run

from orchestrator.cli.parser import parse
from orchestrator.recipe.loading import recipe_for_wheel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.stem
    )


def shape(text):
    """Sizes, Pythons and the widths of columns differ between machines."""
    return re.sub(r"\d+", "0", " ".join(text.split()))


@pages_with("console")
def test_the_console_blocks_run_and_print_what_they_show(page, tmp_path, demo):
    shutil.copytree(demo.parent, tmp_path / "wheelhouse")
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, *shown = example.splitlines()
        printed = shape(run("bash", "-c", command, cwd=tmp_path).stdout)
        assert [line for line in shown if line != "..." and shape(line) not in printed] == [], printed


@pages_with("python")
def test_the_python_examples_run(page, tmp_path, demo):
    shutil.copytree(demo.parent, tmp_path / "wheelhouse")
    for code in blocks(page, "python"):
        if "import orchestrator" in code:
            run(sys.executable, "-c", code, cwd=tmp_path)
            assert len(list(tmp_path.glob("pair/*.whl"))) == 2
        else:
            compile(code, page.name, "exec")  # part of a project's own build script


def test_commands_on_large_inputs_at_least_parse():
    lines = [
        line for page in PAGES for line in "".join(blocks(page, "sh")).splitlines() if line.startswith("split-build ")
    ]
    assert len(lines) > 10
    for line in lines:
        assert parse(shlex.split(line, comments=True)[1:]).command == line.split()[1]


def keys_lost(written, loaded):
    """Return the keys of a recipe's text whose values are not in the loaded recipe."""
    lost = []
    for key, value in written.items():
        if isinstance(value, dict) and isinstance(loaded.get(key), dict):
            lost += keys_lost(value, loaded[key])
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            lost += [key for entry in value if all(keys_lost(entry, item) for item in loaded[key])]
        elif value != loaded.get(key):
            lost.append(key)
    return lost


@pages_with("toml")
def test_the_recipes_load_with_every_value(page, tmp_path):
    for text in blocks(page, "toml"):
        path = tmp_path / "split-build.toml"
        path.write_text(text if "[project]" in text else f'[project]\nname = "x"\n{text}')
        loaded = json.loads(msgspec.json.encode(recipe_for_wheel("x", str(path))))
        written = tomllib.loads(text)
        written.pop("extends", None)
        assert keys_lost(written, loaded) == []
        jobs = cli_json("plan", tmp_path, env={"BUILD_PYTHON": "1"})["jobs"]
        assert "native" in {job["phase"] for job in jobs}


def test_the_demo_makes_a_pair(tmp_path):
    assert "one prefix and in two" in run(ROOT / "scripts/demo", "--out", tmp_path).stdout


def test_generated_parts_are_current():
    run(sys.executable, ROOT / "scripts/maintenance/update-reference", "--check")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.quick
def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, file, anchor)


@pytest.mark.quick
def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
