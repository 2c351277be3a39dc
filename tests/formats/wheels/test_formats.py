"""Seeded property tests of our own readers and writer, against independent ones."""

import ast
import random
import re
import struct
import sys
import zipfile

import pytest
from fuzzing import read_anything
from kit import contents, library, make_wheel, record_hash, require, run, split

from orchestrator.formats.archive.reader import inflated_chunks, read_directory
from orchestrator.formats.archive.writer import Item, start_deflating, write_archive
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.split.repair.generated.hooks import add_hooks


def random_bytes(rng):
    size = rng.choice([0, 1, 1000, (1 << 20) - 1, 1 << 20, (2 << 20) + 7])
    pattern = rng.randbytes(rng.choice([1, 50, 40_000, size + 1]))
    return (pattern * (size // len(pattern) + 1))[:size]


def read_all(path):
    with path.open("rb") as file:
        return {entry.name: b"".join(inflated_chunks(file, entry)) for entry in read_directory(path).entries}


@pytest.mark.parametrize("seed", range(6))
def test_archives_round_trip_through_zipfile(tmp_path, seed):
    rng = random.Random(seed)
    files = {f"d/{rng.choice(['a', 'é', 'a b'])}{number}": random_bytes(rng) for number in range(6)}
    with zipfile.ZipFile(tmp_path / "theirs.zip", "w") as archive:
        for name, data in files.items():
            archive.compression = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
            with archive.open(name, "w", force_zip64=rng.random() < 0.5) as member:
                member.write(data)
    assert read_all(tmp_path / "theirs.zip") == files
    entries = read_directory(tmp_path / "theirs.zip").entries
    write_archive(tmp_path / "ours.zip", [Item(e.name, 0o755, rng.choice([e, files[e.name]])) for e in entries])
    assert contents(tmp_path / "ours.zip") == read_all(tmp_path / "ours.zip") == files


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_compressing_ahead_gives_the_same_archive(tmp_path, seed):
    plain = tmp_path / "plain"
    plain.write_bytes(random_bytes(random.Random(seed)))
    write_archive(tmp_path / "late.zip", [Item("a", 0o755, plain)])
    write_archive(tmp_path / "ahead.zip", [Item("a", 0o755, start_deflating(plain, tmp_path / "packed"))])
    assert (tmp_path / "ahead.zip").read_bytes() == (tmp_path / "late.zip").read_bytes()


def test_more_members_than_a_plain_zip_can_count(tmp_path, demo_files):
    wheel = make_wheel(tmp_path, demo_files | {f"demo/d/{number}": "" for number in range(66_000)})
    _, thin = split(wheel, tmp_path / "out")
    assert len(zipfile.ZipFile(thin).namelist()) > 66_000


@pytest.mark.parametrize("seed", range(6))
def test_elf_symbols_agree_with_nm_even_without_sections(tmp_path, seed):
    rng = random.Random(seed)
    defined, used = ([f"{prefix}{number}" for number in range(rng.randint(1, 60))] for prefix in "du")
    code = "".join(f"int {name}(void);" for name in used) + "".join(
        f"int {name}(void) {{ return {rng.choice(used)}(); }}" for name in defined
    )
    path = library(tmp_path / "libx.so", code, f"-Wl,--hash-style={rng.choice(['gnu', 'sysv'])}")

    def listed(flag):
        return {re.sub("@.*", "", line.split()[-1]) for line in run("nm", "-D", flag, path).stdout.splitlines()}

    expected = listed("--defined-only"), listed("--undefined-only")
    data = bytearray(path.read_bytes())
    if seed % 2:
        struct.pack_into("<Q", data, 40, 0)
        struct.pack_into("<2H", data, 60, 0, 0)
        path.write_bytes(data)
    binary = read_binary(path, "elf")
    assert (binary.exports, {symbol.name for symbol in binary.imports}) == expected


@pytest.mark.parametrize(
    ("target", "arch"),
    [("i686", "i686"), ("armv7", "armv7l"), ("powerpc64", "ppc64le"), ("riscv64", "riscv64"), ("aarch64", "aarch64")],
)
def test_elf_files_of_each_width_and_byte_order(tmp_path, target, arch):
    require("clang", "ld.lld")
    flags = ["-target", f"{target}-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-Wl,-z,max-page-size=16384"]
    code = "int other(void); int answer(void) { return other(); }"
    path = library(tmp_path / "libx.so", code, *flags, runpath="$ORIGIN", compiler=["clang"])
    binary = read_binary(path, "elf")
    assert (binary.arch, binary.soname, binary.search, binary.page_size) == (arch, "libx.so", ("$ORIGIN",), 16384)
    assert (binary.exports, [symbol.name for symbol in binary.imports]) == ({"answer"}, ["other"])


@pytest.mark.parametrize("tables_in_the_middle", [False, True])
def test_a_large_library_is_read_wherever_its_tables_are(tmp_path, demo_files, tables_in_the_middle):
    core = library(tmp_path / "libcore.so.1", "const char pad[30 << 20] = {1}; int answer(void) { return pad[0]; }")
    if tables_in_the_middle:
        run("patchelf", "--set-rpath", "$ORIGIN/" + "x" * 5000, core)
    wheel = make_wheel(tmp_path, {**demo_files, "demo/lib/libcore.so.1": core.read_bytes() + bytes(30 << 20)})
    binary = read_wheel(wheel, tmp_path).binaries["demo/lib/libcore.so.1"]
    assert (binary.exports, len(binary.search)) == ({"pad", "answer"}, tables_in_the_middle)


@pytest.mark.parametrize("cores", [1, 8])
def test_a_very_large_member_hashes_alike_on_few_cores_and_on_many(tmp_path, monkeypatch, cores):
    monkeypatch.setattr("orchestrator.formats.wheels.scan.cores", lambda: cores)
    data = b"".join(bytes([number]) * (1 << 20) for number in range(65))
    wheel = read_wheel(make_wheel(tmp_path, {"demo/data": data}), tmp_path)
    assert wheel.files["demo/data"].digest == record_hash(data)


def test_damage_is_refused_or_harmless(tmp_path, demo, demo_files):
    rng = random.Random(0)
    accepted = []
    for original in (demo.read_bytes(), demo_files["demo/lib/libcore.so.1"].read_bytes()):
        for _ in range(400):
            data = bytearray(original)
            for _ in range(rng.randint(1, 4)):
                data[rng.choice([rng.randrange(1200), -rng.randrange(1, 600), rng.randrange(len(data))])] = rng.choice(
                    [0, 255, rng.randrange(256)]
                )
            accepted.append(read_anything(bytes(data), tmp_path))
    assert 0 < sum(accepted) < len(accepted)


def test_an_empty_table_at_an_impossible_offset_is_refused(tmp_path):
    header = b"\x7fELF\2\1".ljust(16, b"\0") + struct.pack("<2H12x2Q6x4H", 3, 62, 1 << 62, 1 << 62, 0, 0, 0, 0)
    assert not read_anything(header + bytes(64), tmp_path)


def test_memory_does_not_grow_with_data_that_hardly_compresses(tmp_path):
    rng = random.Random(0)
    noise = rng.randbytes(1 << 20)
    data = b"".join(noise + bytes(rng.randrange(600)) for _ in range(200))
    write_archive(tmp_path / "noise.zip", [Item("noise", 0o644, data)])
    code = """import pathlib, sys
from orchestrator.formats.archive.reader import read_directory
from orchestrator.formats.wheels.scan import scan
scan(read_directory(pathlib.Path("noise.zip")).entries, pathlib.Path())
print(pathlib.Path("/proc/self/status").read_text())"""
    assert int(re.search(r"VmHWM:\s*(\d+)", run(sys.executable, "-c", code, cwd=tmp_path).stdout)[1]) < 50_000


def test_the_loader_goes_after_the_docstring_and_future_imports():
    rng = random.Random(0)
    for _ in range(300):
        newline = rng.choice(["\n", "\r\n"])
        doc = rng.choice([[], ['"""é\nb"""'], ["('a'\n 'b')"], ["r'x'"]])
        futures = rng.choices(
            ["from __future__ import annotations", "from __future__ import (\n division,\n)"], k=rng.randint(0, 2)
        )
        rest = rng.choice([[], ["x = 1"], ["'a'.strip()"], ["from a import b", "y = 2"]])
        text = "".join(part + rng.choice(["\n", "; ", "  # c\n\n"]) for part in (*doc, *futures, *rest))
        text += rng.choice(["", "\n@decorated\ndef f(): pass"])
        lead, encoding = rng.choice([("", "utf-8"), ("", "utf-8-sig"), ("#!x\n# coding: latin-1\n", "latin-1")])
        source = (lead + text).replace("\n", newline).encode(encoding)
        wheel = Wheel(
            metadata=Metadata(()), tags=frozenset(), files={"p/__init__.py": WheelFile.of("p/__init__.py", source)}
        )
        hooked = add_hooks(wheel, [], "p", "loader", None).files["p/__init__.py"].read()
        before, after = ([ast.unparse(node) for node in ast.parse(code).body] for code in (source, hooked))
        at = len(doc) + len(futures)
        assert after == [*before[:at], "import loader", "loader.enter(globals())", "del loader", *before[at:]], source


def test_wheels_share_one_reading_of_a_library_only_if_its_bytes_are_the_same(tmp_path):
    first = library(tmp_path / "a/libcore.so", "int first(void) { return 1; }")
    other = library(tmp_path / "b/libcore.so", "int other(void) { return 1; }")
    paths = [
        make_wheel(tmp_path / str(number), {"demo/libcore.so": file})
        for number, file in enumerate((first, first, other))
    ]
    one, same, different = (read_wheel(path, tmp_path).binaries["demo/libcore.so"] for path in paths)
    assert one is same
    assert "first" in one.exports - different.exports
    assert "other" in different.exports - one.exports
