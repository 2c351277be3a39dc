"""Each bad wheel gets one message that names it, and no output."""

import hashlib
import resource
import struct
import warnings
import zipfile

import pytest
from kit import cli, codes, contents, make_wheel


def rewritten(wheel, change=lambda files: None, extra=()):
    files = contents(wheel)
    change(files)
    with zipfile.ZipFile(wheel, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, data in (*files.items(), *extra):
            archive.writestr(name, data)


def flipped(wheel):
    data = bytearray(wheel.read_bytes())
    data[len(data) // 3] ^= 0x10
    wheel.write_bytes(data)


def link(target):
    entry = zipfile.ZipInfo("demo/link")
    entry.external_attr = 0o120777 << 16
    return entry, target


def huge(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("demo/bomb", b"")
        archive.getinfo("demo/bomb").file_size = 1 << 40


def crowded(wheel):
    end64 = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, 10**7, 10**7, 0, 0)
    wheel.write_bytes(end64 + struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1) + b"PK\5\6" + bytes(18))


def lying(wheel):
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("demo/bomb", bytes(50 << 20))
    wheel.write_bytes(wheel.read_bytes().replace(struct.pack("<I", 50 << 20), struct.pack("<I", 10)))


def in_hex(files):
    rows = [f"{name},sha256={hashlib.sha256(data).hexdigest()},{len(data)}" for name, data in files.items()]
    files["demo-1.0.dist-info/RECORD"] = "\n".join(row for row in rows if "RECORD" not in row)


METADATA = "demo-1.0.dist-info/METADATA"
CASES = {
    "is empty": lambda wheel: wheel.write_bytes(b""),
    "cut short": lambda wheel: wheel.write_bytes(wheel.read_bytes()[:900]),
    "web page": lambda wheel: wheel.write_text("<!DOCTYPE html><html>404</html>"),
    "is damaged": flipped,
    "hash and size": lambda wheel: rewritten(wheel, lambda files: files.update({"demo/__init__.py": b""})),
    "hashes in hex": lambda wheel: rewritten(wheel, in_hex),
    "not listed in RECORD": lambda wheel: rewritten(wheel, extra=[("demo/extra.py", "")]),
    "does not hold": lambda wheel: rewritten(wheel, lambda files: files.pop("demo/__init__.py")),
    "has no demo-1.0.dist-info/METADATA": lambda wheel: rewritten(wheel, lambda files: files.pop(METADATA)),
    "twice": lambda wheel: rewritten(wheel, extra=[("demo/__init__.py", "")]),
    "'../evil' leads outside": lambda wheel: rewritten(wheel, extra=[("../evil", "")]),
    "'/etc/evil' leads outside": lambda wheel: rewritten(wheel, extra=[("/etc/evil", "")]),
    "link demo/link leads outside": lambda wheel: rewritten(wheel, extra=[link("../../etc/passwd")]),
    "disagrees with its metadata": lambda wheel: rewritten(
        wheel, lambda files: files.update({METADATA: "Name: x\nVersion: 1.0"})
    ),
    "folders deep": lambda wheel: rewritten(wheel, extra=[("a/" * 65 + "b", "")]),
    "more than 128 GiB": huge,
    "more than 1,000,000 members": crowded,
    "larger than the zip directory says": lying,
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("message", CASES)
def test_split_refuses(demo, tmp_path, message):
    CASES[message](demo)
    error = cli("split", demo, "-q", "--out", tmp_path / "out", status=2, preexec_fn=capped).stderr
    assert error.startswith(f"error: {demo.name}: ")
    assert message in error
    assert len(error.splitlines()) == 2
    assert not (tmp_path / "out").exists()


def test_half_a_library_blocks_a_split_and_is_a_finding_of_check(tmp_path, demo_files):
    wheel = make_wheel(
        tmp_path, {**demo_files, "demo/lib/libcore.so.1": demo_files["demo/lib/libcore.so.1"].read_bytes()[:7000]}
    )
    assert (
        "demo/lib/libcore.so.1 is damaged: it is cut short"
        in cli("split", wheel, "--out", tmp_path / "out", status=2).stderr
    )
    assert "damaged-binary" in codes(wheel)


def test_a_wrong_record_is_a_finding_of_check(demo):
    CASES["does not hold"](demo)
    assert codes(demo) == {"bad-record"}


def test_a_member_may_lie_64_folders_deep(tmp_path):
    assert not codes(make_wheel(tmp_path, {"a/" * 64 + "b": ""}))
