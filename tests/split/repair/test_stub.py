"""Our ELF writer, against readelf and our reader, for every width and byte order."""

import random

import pytest
from kit import library, require, run, write

from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.stub import Stub


@pytest.mark.parametrize("target", ["x86_64", "i686", "armv7", "powerpc64", "aarch64"])
def test_a_stub_says_what_it_was_told_and_links_like_its_model(tmp_path, target):
    require("clang", "ld.lld")
    rng = random.Random(target)
    names = [f"f{number}" for number in range(rng.randint(2, 40))]
    script = write(tmp_path, {"map": "V1 { f0; }; V2 { *; } V1;"}) / "map"
    flags = ["-target", f"{target}-linux-gnu", "-fuse-ld=lld", "-nostdlib"]
    code = "int other(void);" + "".join(f"int {name}(void) {{ return other(); }}" for name in names)
    real = library(tmp_path / "libreal.so", code, *flags, f"-Wl,--version-script={script}", compiler=["clang"])
    model = read_binary(real, "elf")
    needs = [f"lib{rng.randrange(10**6)}é.so" for _ in range(rng.randint(1, 4))]
    stub = Stub(
        model=model.elf_tables,
        needs=needs,
        soname="libreal.so",
        search=["$ORIGIN/a", "$ORIGIN/b"],
        search_inherited=rng.random() < 0.5,
        versions=model.elf_tables.version_names,
        linkable=True,
    )
    path = tmp_path / "stub/libreal.so"
    path.parent.mkdir()
    path.write_bytes(stub.to_bytes())
    read = read_binary(path, "elf")
    assert (read.arch, read.soname, [need.name for need in read.needs]) == (model.arch, "libreal.so", needs)
    assert (read.search, read.search_inherited) == (tuple(stub.search), stub.search_inherited)
    assert (read.exports, read.versions_defined) == (set(), {"V1", "V2"})
    assert run("readelf", "--all", "--wide", path).stderr == ""
    calls = f"int f0(void), {names[-1]}(void); int use(void) {{ return f0() + {names[-1]}(); }}"
    user = library(tmp_path / "libuser.so", calls, *flags, "-Wl,-z,defs", needs=[path], compiler=["clang"])
    imports = {(symbol.name, symbol.version) for symbol in read_binary(user, "elf").imports}
    assert imports == {("f0", "V1"), (names[-1], "V2")}
