import json
import os
from pathlib import Path

import pytest
from kit import write

from orchestrator.base.errors import BuildError
from orchestrator.base.progress import Progress
from orchestrator.build.freshness.observation import GONE, Observation
from orchestrator.build.source.mirror import Mirror, Original
from orchestrator.build.source.snapshot import Selection, list_declared, take_snapshot
from orchestrator.build.source.trees import Roles, Setup, TreePaths

pytestmark = pytest.mark.quick
SETUP = Setup("same")
ROLES = Roles(is_unused=lambda path: path.startswith("test/"), is_only_copied=lambda path: path.startswith("pkg/"))


def mirror_of(source):
    listing = list_declared(source, Selection(lambda path: False), Progress())
    snapshot = take_snapshot(source, listing, source.with_name("hashes.json"))
    return Mirror(TreePaths(source.with_name("tree")), Original(source, source, snapshot))


def update(mirror):
    mirror.clean()
    mirror.update(SETUP, ROLES)
    return {
        path.relative_to(mirror.path).as_posix(): path.read_text() for path in mirror.path.rglob("*") if path.is_file()
    }


def test_a_copy_that_was_cut_short_leaves_nothing_behind(tmp_path):
    source = write(tmp_path / "source", {"kept": "1"})
    update(mirror_of(source))
    write(source, {"a-new": "", "kept": "2", "z-new": ""})
    mirror = mirror_of(source)
    (source / "z-new").unlink()
    with pytest.raises(FileNotFoundError):
        update(mirror)
    (source / "a-new").unlink()
    write(source, {"kept": "1"})
    assert mirror_of(source).why_not_kept(SETUP, ROLES)
    assert update(mirror_of(source)) == {"kept": "1"}


def test_a_file_that_changes_while_it_is_copied_stops_the_build(tmp_path):
    source = write(tmp_path / "source", {"file": "1"})
    mirror = mirror_of(source)
    write(source, {"file": "2"})
    with pytest.raises(BuildError, match="file changed while"):
        update(mirror)
    write(source, {"file": "1"})
    assert update(mirror_of(source)) == {"file": "1"}


def test_files_and_folders_swap_places(tmp_path):
    source = write(tmp_path / "source", {"a/inner": "", "b": ""})
    update(mirror_of(source))
    (source / "a").rename(source / "c")
    (source / "b").rename(source / "a")
    (source / "c").rename(source / "b")
    assert update(mirror_of(source)) == {"a": "", "b/inner": ""}


def set_times(folder, **seconds):
    for name, second in seconds.items():
        os.utime(folder / name, (second, second))


def time_order(mirror, *names):
    return sorted(names, key=lambda name: (mirror.path / name).stat().st_mtime)


def test_a_clean_tree_has_the_times_and_modes_of_the_originals(tmp_path):
    source = write(tmp_path / "source", {"a": "", "b": ""})
    update(mirror_of(source))
    set_times(source, a=30, b=20)
    (source / "b").chmod(0o600)
    mirror = mirror_of(source)
    update(mirror)
    assert [(mirror.path / name).stat().st_mtime for name in "ab"] == [30, 20]
    assert (mirror.path / "b").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("undo", [lambda path: path.write_text("generated"), Path.unlink], ids=["written", "removed"])
def test_a_result_that_is_put_back_is_still_out_of_date(tmp_path, undo):
    source = write(tmp_path / "source", {"input": "new", "result": "old"})
    set_times(source, input=2, result=1)
    for _ in range(3):
        mirror = mirror_of(source)
        assert update(mirror) == {"input": "new", "result": "old"}
        assert time_order(mirror, "input", "result") == ["result", "input"]
        undo(mirror.path / "result")


def test_a_tree_of_an_earlier_version_is_copied_again(tmp_path):
    source = write(tmp_path / "source", {"input": "", "result": "", "gone": ""})
    set_times(source, input=2, result=1)
    mirror = mirror_of(source)
    update(mirror)
    (source / "gone").unlink()
    (mirror.path / "result").write_text("generated")
    (path,) = tmp_path.glob("*.state.json")
    state = json.loads(path.read_text())
    path.write_text(json.dumps(state | {"schema": 2}))
    assert update(mirror_of(source)) == {"input": "", "result": ""}
    assert time_order(mirror, "input", "result") == ["result", "input"]


SEEN = Observation(
    compiled={"core.c", "both.h", "probed.h"},
    used_by_others={"setup.py", "both.h"},
    copies={"pkg/a.py": set()},
    outputs=["core.o", "libcore.so", GONE],
    compiled_into={"core.c": [0], "both.h": [0], "core.o": [1], "probed.h": [2]},
    readers={"setup.py": {"python"}, "both.h": {"cmake"}, "pkg/a.py": {"python"}, "libcore.so": {"cmake"}},
    sought={"local"},
    noticed={"sized", "test/sized"},
    listed={"pkg", "globbed"},
)


def built_once(tmp_path):
    names = [*SEEN.compiled, *SEEN.readers.keys() - {"libcore.so"}, *SEEN.noticed, "docs/a", "globbed/a.c"]
    source = write(tmp_path / "source", dict.fromkeys(names, "1"))
    mirror = mirror_of(source)
    update(mirror)
    write(mirror.path, {"core.o": "", "libcore.so": ""})
    mirror.note_observation(SEEN)
    return source


@pytest.mark.parametrize(
    ("path", "text", "is_kept"),
    [
        *((path, "22", True) for path in ("core.c", "pkg/a.py", "pkg/new.py", "docs/a", "docs/new", "test/sized")),
        *((path, "22", False) for path in ("setup.py", "both.h", "probed.h", "sized", "local/a.h", "globbed/b.c")),
        ("sized", "2", True),
    ],
)
def test_which_edits_keep_the_tree(tmp_path, path, text, is_kept):
    source = write(built_once(tmp_path), {path: text})
    assert (mirror_of(source).why_not_kept(SETUP, ROLES) is None) == is_kept


def test_all_that_was_made_from_an_edited_file_is_owed_until_it_is_made_again(tmp_path):
    source = write(built_once(tmp_path), {"core.c": "2"})
    set_times(source, **{"core.c": 1})
    mirror = mirror_of(source)
    mirror.update(SETUP, ROLES)
    assert time_order(mirror, "core.c", "libcore.so")[-1] == "core.c"
    for seen, owed in (
        (Observation(), {"core.o", "libcore.so"}),
        (Observation(outputs=["core.o", "libcore.so"]), {"libcore.so"}),
        (Observation(readers={"libcore.so": {"cmake"}}), set()),
    ):
        mirror.note_observation(seen)
        assert mirror_of(source).overlooked() == owed
