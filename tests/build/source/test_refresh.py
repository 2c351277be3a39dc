import random

import pytest
from orchestrator.build.freshness.reads import names_in_depfile
from orchestrator.build.source.refresh import Knowledge, Refresh, Roles, SourceEdit, refresh_for

from orchestrator.build.freshness.observation import Observation, Use
from orchestrator.build.source.snapshot import SourceFile

pytestmark = pytest.mark.quick

OLD, NEW = SourceFile("file", "00"), SourceFile("file", "11")
ROLES = Roles(
    is_inert=lambda path: path.startswith("pkg/"), is_python_only=lambda path: path.startswith(("pkg/", "test/"))
)


@pytest.mark.parametrize(
    ("edit", "refresh"),
    [
        (SourceEdit("core.c", OLD, NEW), Refresh.SOURCES),
        (SourceEdit("generator.py", OLD, NEW), Refresh.SOURCES),
        (SourceEdit("pkg/module.py", OLD, NEW), Refresh.SOURCES),
        (SourceEdit("pkg/module.py", None, NEW), Refresh.CONFIGURATION),
        (SourceEdit("test/test_it.py", OLD, NEW), Refresh.CONFIGURATION),
        (SourceEdit("core.c", OLD, None), Refresh.CONFIGURATION),
        (SourceEdit("README.md", OLD, NEW), Refresh.EVERYTHING),
        (SourceEdit("config.h.in", OLD, NEW), Refresh.CONFIGURATION),
        (SourceEdit("CMakeLists.txt", OLD, NEW), Refresh.EVERYTHING),
        (SourceEdit("helper.py", OLD, NEW), Refresh.EVERYTHING),
        (SourceEdit("core.c", OLD, SourceFile("link", "other.c")), Refresh.EVERYTHING),
    ],
)
def test_what_an_edit_takes_away_from_a_build_that_was_not_traced(edit, refresh):
    assert refresh_for(edit, ROLES, Knowledge({"core.c", "generator.py"}, {"CMakeLists.txt", "config.h.in"})) is refresh


@pytest.mark.parametrize(
    ("path", "use", "refresh"),
    [
        ("README.md", 0, Refresh.SOURCES),
        ("README.md", Use.BY_SCRIPT, Refresh.CONFIGURATION),
        ("tracked.h", Use.COMPILED, Refresh.SOURCES),
        ("tracked.h", Use.COMPILED | Use.BY_CONFIGURING, Refresh.CONFIGURATION),
        ("tracked.h", Use.COMPILED | Use.COMPILED_APART, Refresh.CONFIGURATION),
        ("tracked.h", Use.COMPILED | Use.ASSEMBLED, Refresh.EVERYTHING),
        ("tracked.h", Use.BY_COMMAND, Refresh.SOURCES),
        ("table.txt", Use.BY_COMMAND, Refresh.EVERYTHING),
        ("table.bin", Use.COMPILED, Refresh.EVERYTHING),
        ("helper.py", Use.BY_SCRIPT, Refresh.EVERYTHING),
        ("pkg/module.py", Use.PACKED, Refresh.SOURCES),
    ],
)
def test_what_an_edit_takes_away_by_how_the_file_was_used(path, use, refresh):
    known = Knowledge({"tracked.h"}, seen=Observation(uses={path: int(use)} if use else {}))
    assert refresh_for(SourceEdit(path, OLD, NEW), ROLES, known) is refresh


def test_depfiles_as_compilers_write_them():
    generator = random.Random(1)
    for _ in range(200):
        names = {"/" + "".join(generator.choices("ab/ #$é", k=6)) + ".h" for _ in range(4)}
        words = [name.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for name in sorted(names)]
        rule = "a.o:" + "".join(generator.choice([" ", " \\\n "]) + word for word in words)
        assert names_in_depfile(f"{rule}\n{words[0]}:\n") == names


def test_a_source_file_of_the_d_language_is_no_depfile():
    assert names_in_depfile("module a;\nimport std.stdio : writeln;\n") == set()
