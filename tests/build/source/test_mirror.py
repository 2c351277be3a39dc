import json
import os
import time
from pathlib import Path

import pytest
from kit import write
from orchestrator.build.source.refresh import Roles

from orchestrator.base.errors import BuildError
from orchestrator.base.progress import Progress
from orchestrator.build.source.mirror import Mirror
from orchestrator.build.source.snapshot import Selection, take_snapshot
from orchestrator.build.source.trees import Setup, TreePaths

pytestmark = pytest.mark.quick


def mirror_of(source):
    snapshot = take_snapshot(source, Selection(lambda path: False), source.with_name("hashes.json"), Progress())
    return Mirror(TreePaths(source.with_name("tree")), source, snapshot, None)


def update(mirror):
    mirror.update(Setup("same"), Roles(lambda path: False, lambda path: False), {})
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
    assert not mirror_of(source).is_built_with(Setup("same"))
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


def test_copies_get_the_present_time_in_the_order_of_the_originals(tmp_path):
    source = write(tmp_path / "source", {"a": "", "b": "", "c": "", "same": ""})
    set_times(source, a=30, b=0, c=20, same=20)
    mirror = mirror_of(source)
    update(mirror)
    times = {path.name: path.stat().st_mtime for path in mirror.path.iterdir()}
    assert (source / "a").stat().st_ctime <= times["b"] < times["c"] == times["same"] < times["a"]


@pytest.mark.parametrize("undo", [lambda path: path.write_text("generated"), Path.unlink], ids=["written", "removed"])
def test_a_result_that_is_put_back_is_still_out_of_date(tmp_path, undo):
    source = write(tmp_path / "source", {"input": "new", "result": "old"})
    set_times(source, input=2, result=1)
    for _ in range(3):
        mirror = mirror_of(source)
        assert update(mirror) == {"input": "new", "result": "old"}
        assert time_order(mirror, "input", "result") == ["result", "input"]
        undo(mirror.path / "result")


def test_an_edit_is_the_newest_file_whatever_its_own_time(tmp_path):
    source = write(tmp_path / "source", {"edited": "1", "other": ""})
    set_times(source, edited=1, other=2)
    update(mirror_of(source))
    time.sleep(0.02)  # a tick of the file system's clock
    write(source, {"edited": "22"})
    set_times(source, edited=1)
    mirror = mirror_of(source)
    update(mirror)
    assert time_order(mirror, "edited", "other") == ["other", "edited"]


def test_a_tree_whose_state_has_no_times_is_copied_again(tmp_path):
    source = write(tmp_path / "source", {"input": "", "result": "", "gone": ""})
    set_times(source, input=2, result=1)
    mirror = mirror_of(source)
    update(mirror)
    (source / "gone").unlink()
    (mirror.path / "result").write_text("generated")
    (path,) = tmp_path.glob("*.state.json")
    state = json.loads(path.read_text())
    path.write_text(json.dumps(state | {"copies": {name: copy[:2] for name, copy in state["copies"].items()}}))
    assert update(mirror_of(source)) == {"input": "", "result": ""}
    assert time_order(mirror, "input", "result") == ["result", "input"]
