"""The manual is true."""

import re
import shlex
import shutil
import sys

import pytest
from kit import ROOT, cli, run

from orchestrator.cli.parser import parse

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.stem)
def test_the_console_blocks_run(page, tmp_path, demo):
    shutil.copytree(demo.parent, tmp_path / "wheelhouse")
    for line in "".join(blocks(page, "console")).splitlines():
        run("bash", "-c", line.removeprefix("$ "), cwd=tmp_path)


def test_commands_on_large_inputs_at_least_parse():
    lines = [
        line for page in PAGES for line in "".join(blocks(page, "sh")).splitlines() if line.startswith("split-build ")
    ]
    assert len(lines) > 10
    for line in lines:
        assert parse(shlex.split(line, comments=True)[1:]).command == line.split()[1]


def test_the_recipes_load(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "toml")]
    for text in texts:
        (tmp_path / "split-build.toml").write_text(text if "[project]" in text else f'[project]\nname = "x"\n{text}')
        assert "native" in cli("plan", tmp_path, env={"BUILD_PYTHON": "1"}).stdout


def test_the_demo_makes_a_pair(tmp_path):
    assert "one prefix and in two" in run(ROOT / "scripts/demo", "--out", tmp_path).stdout


def test_generated_parts_are_current():
    run(sys.executable, ROOT / "scripts/update-reference", "--check")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
