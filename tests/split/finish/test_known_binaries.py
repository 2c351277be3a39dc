"""A built wheel's binaries are read once, and what is remembered equals a new reading."""

from dataclasses import fields

import pytest
from kit import compile_to, library, make_wheel, require

from orchestrator.formats.wheels.read import peek_wheel, read_wheel
from orchestrator.split.finish.standard import KnownBinaries

CODE = "__thread int count; int other(void); int answer(void) { return count + other(); }"


def facts(wheel):
    def of(binary):
        plain = {item.name: getattr(binary, item.name) for item in fields(binary)}
        return plain | {"elf_tables": None, "read_exports": binary.exports}

    return {path: of(file.binary) for path, file in wheel.files.items() if file.binary}


def was_inflated(wheel):
    return wheel.files["demo/a.so"].binary.elf_tables is not None


@pytest.fixture
def read(tmp_path):
    return lambda files: KnownBinaries(tmp_path / "known").read(peek_wheel(make_wheel(tmp_path, files)), tmp_path)


def test_every_format_is_remembered_whole(tmp_path, read):
    require("clang", "ld64.lld-14", "x86_64-w64-mingw32-gcc")
    apple = ["clang", "-target", "arm64-apple-macos12", "-fuse-ld=lld", "-nostdlib", "-shared"]
    windows = ["x86_64-w64-mingw32-gcc", "-shared"]
    files = {
        "demo/a.so": library(tmp_path / "a.so", CODE, "-ftls-model=initial-exec", "-Wl,--default-symver"),
        "demo/b.dylib": compile_to(tmp_path / "b.dylib", "int answer(void) { return 1; }", compiler=apple),
        "demo/c.dll": compile_to(tmp_path / "c.dll", "int answer(void) { return 1; }", compiler=windows),
    }
    assert was_inflated(read(files | {"demo/__init__.py": ""}))
    edited = read(files | {"demo/__init__.py": "edited = True"})
    assert not was_inflated(edited)
    assert edited.files["demo/__init__.py"].read() == b"edited = True"
    assert facts(edited) == facts(read_wheel(edited.path, tmp_path))
    assert facts(edited).keys() == files.keys()


def test_another_binary_and_a_damaged_memory_are_read_anew(tmp_path, read):
    read({"demo/a.so": library(tmp_path / "a.so", "int before;")})
    files = {"demo/a.so": library(tmp_path / "a.so", "int after;")}
    assert "after" in read(files).binaries["demo/a.so"].exports
    memory = tmp_path / "known/demo"
    memory.write_bytes(memory.read_bytes()[:-9])
    assert was_inflated(read(files))


def test_damage_is_found_every_time(read):
    assert [read({"demo/a.so": b""}).files["demo/a.so"].damage for _ in range(2)] == ["it is empty"] * 2
