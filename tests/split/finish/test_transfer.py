"""A set of files arrives whole, or not at all."""

import resource
from pathlib import Path

import pytest

from orchestrator.base.errors import InputError
from orchestrator.base.files import partial_name
from orchestrator.split.finish.transfer import Transfer, clearing_partials, transfer_all

pytestmark = pytest.mark.quick


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("native", "thin"):
        (tmp_path / "out" / name).write_text("old")
    return tmp_path / "out"


@pytest.fixture
def transfers(tmp_path, out):
    (tmp_path / "small").write_text("new")
    (tmp_path / "large").write_text("new" * 1_000_000)
    return [
        Transfer(tmp_path / "small", out / "native", may_move=True),
        Transfer(tmp_path / "small", out / "deep/er/extra"),
        Transfer(tmp_path / "large", out / "thin"),
    ]


def test_all_arrive_and_nothing_else_is_left(out, transfers):
    transfer_all(transfers)
    assert [name for name, data in sorted(listing(out).items()) if data] == ["deep/er/extra", "native", "thin"]
    assert all(item.target.read_bytes() == item.source.read_bytes() for item in transfers)


def test_no_room_for_the_last_file_keeps_the_previous_set(out, transfers):
    before = listing(out)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="thin"):
            transfer_all(transfers)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert listing(out) == before


def test_an_interruption_between_renames_restores_the_previous_set(out, transfers, monkeypatch):
    before = listing(out)
    rename = Path.replace

    def interrupted(self, target):
        if target == out / "thin":
            monkeypatch.undo()
            raise KeyboardInterrupt
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        transfer_all(transfers)
    assert listing(out) == before


def test_a_folder_in_the_way(out, transfers):
    (out / "thin").unlink()
    (out / "thin").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        transfer_all(transfers)
    assert (out / "native").read_text() == "old"


def test_a_killed_runs_files_go_and_a_running_ones_stay(out, transfers):
    users = out / "notes.partial"
    users.touch()
    with clearing_partials(out):
        running = partial_name(out / "wheel")
        running.touch()
        transfer_all(transfers)
        assert running.exists()
    transfer_all(transfers)
    assert users.exists() and not running.exists()


@pytest.mark.parametrize("ending", ["new", "neW", "ne", "newer"])
def test_a_file_is_left_alone_only_if_all_of_it_is_the_same(out, transfers, ending):
    (out / "thin").write_text("new" * 999_999 + ending)
    before = (out / "thin").stat().st_ino
    transfer_all(transfers)
    assert (out / "thin").read_text() == "new" * 1_000_000
    assert ((out / "thin").stat().st_ino == before) == (ending == "new")
