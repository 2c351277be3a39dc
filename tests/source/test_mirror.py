import pytest
from kit import write

from orchestrator.errors import BuildError
from orchestrator.source.mirror import Mirror
from orchestrator.source.refresh import Roles
from orchestrator.source.snapshot import Selection, take_snapshot
from orchestrator.source.trees import Setup, TreePaths
from orchestrator.system.progress import Progress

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
