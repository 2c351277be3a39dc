"""A member that is compressed in parts is an ordinary member."""

import hashlib
import random
import zipfile

import pytest

from orchestrator.formats.archive.writer import Item, precompress, write_archive


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(6))
def test_any_ranges_give_the_same_contents(tmp_path, seed):
    rng = random.Random(seed)
    data = b"".join(rng.randbytes(rng.randrange(9999)) + bytes(rng.randrange(1 << 20)) for _ in range(seed))
    (tmp_path / "plain").write_bytes(data)
    edges = sorted(rng.randint(0, len(data)) for _ in range(2 * rng.randrange(4)))
    spared = list(map(range, edges[::2], edges[1::2]))
    entry, sha256 = precompress(tmp_path / "plain", spared, tmp_path / "member")
    write_archive(tmp_path / "zip", [Item("name", 0o644, entry)])
    with zipfile.ZipFile(tmp_path / "zip") as archive:
        assert archive.read("name") == data
    assert sha256 == hashlib.sha256(data).digest()
    assert entry.packed_size >= sum(map(len, spared))
