import pytest

from orchestrator.host.cache import Store

pytestmark = pytest.mark.quick


def test_a_damaged_wheel_or_notes_of_another_form_are_a_miss(tmp_path):
    store = Store(tmp_path / "cache", tmp_path, None)
    (wheel := tmp_path / "a.whl").write_bytes(b"wheel")
    store.put_wheel("python", "key", wheel, ["caf\udce9.py"])
    hit = store.get_wheel("python", "key", list[str])
    assert (hit.path.name, hit.path.read_bytes(), hit.notes) == ("a.whl", b"wheel", ["caf\udce9.py"])
    assert store.get_wheel("python", "key", dict[str, str]) is None
    (tmp_path / "cache/store-v1/python/key" / hit.sha256).write_bytes(b"other")
    assert store.get_wheel("python", "key", list[str]) is None
