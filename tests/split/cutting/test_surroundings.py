"""A binary keeps what lies beside it, what is appended to it, and the build that it belongs to."""

import pytest
from cutting_kit import READS_DATA, behaves_as_whole, cut, output, unpack
from kit import SUFFIX, cli, compile_to, contents, extension, library, make_wheel, pair_in, run
from parts_kit import SIZE_RULE, ballast

ANSWER = "import demo; print(demo.answer())"
INIT = {"demo/__init__.py": "from demo._C import answer"}
CORE = "demo/lib/libcore.so.1"
OPENS_BESIDE = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int answer(void) {
  Dl_info me; char path[4096];
  dladdr(answer, &me);
  sprintf(strrchr(strcpy(path, me.dli_fname), '/'), "/%s%d%s", PLACE);
  void *other = dlopen(path, RTLD_NOW);
  return other ? ((int (*)(void))dlsym(other, "kernel"))() : -1;
}"""


def linking(folder, core, *others, **search):
    module = extension(folder, needs=[core, *others], **search or {"runpath": "$ORIGIN/lib"})
    return INIT | {f"demo/_C{SUFFIX}": module} | {f"demo/lib/{path.name}": path for path in (core, *others)}


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("sizes", [(100, 70), (70, 100)])
def test_in_parts_a_library_opens_a_sibling_by_a_computed_name(tmp_path, is_linked, sizes):
    code = ballast(sizes[0], "a") + OPENS_BESIDE.replace("PLACE", '"libk", 1, ".so"')
    core = library(tmp_path / "libcore.so.1", code)
    sibling = library(
        tmp_path / "libk1.so", ballast(sizes[1] if is_linked else 1, "b") + "int kernel(void) { return 7; }"
    )
    filler = library(tmp_path / "libfiller.so", ballast(110, "c"))
    files = linking(tmp_path, core, filler, *[sibling] * is_linked) | {"demo/lib/libk1.so": sibling}
    parts = cut(make_wheel(tmp_path, files), tmp_path / "parts", "libraries", SIZE_RULE)
    assert len(parts) > 2
    assert output(ANSWER, unpack(tmp_path / "site", *parts)) == "7"


@pytest.mark.parametrize("searcher", ["module", "library"])
def test_another_distributions_plugin_is_found_by_name_in_one_prefix_and_two(tmp_path, searcher):
    code = '#include <dlfcn.h>\nint answer(void) { return dlopen("libdriver.so", RTLD_NOW) ? 42 : -1; }'
    core = library(tmp_path / "libcore.so.1", code, rpath="$ORIGIN" * (searcher == "library"))
    files = linking(tmp_path, core, **{"rpath" if searcher == "module" else "runpath": "$ORIGIN/lib"})
    driver = make_wheel(tmp_path, {"demo/lib/libdriver.so": library(tmp_path / "libdriver.so")}, "driver")
    behaves_as_whole(make_wheel(tmp_path, files), ANSWER, "libraries", [driver])
    assert output(ANSWER, tmp_path / "whole") == "42"


@pytest.mark.parametrize("foreign_plugins", ["true", "false"])
def test_a_library_keeps_its_bytes_if_the_recipe_rules_out_foreign_plugins(tmp_path, foreign_plugins):
    code = '#include <dlfcn.h>\nint answer(void) { return dlopen("libm.so.6", RTLD_NOW) ? 42 : -1; }'
    core = library(tmp_path / "libcore.so.1", code, runpath="$ORIGIN")
    rule = f"[repair]\nforeign-plugins = {foreign_plugins}"
    pair = cut(make_wheel(tmp_path, linking(tmp_path, core)), tmp_path / "pair", "libraries", rule)
    site = unpack(tmp_path / "site", *pair)
    assert output(ANSWER, site) == "42"
    assert ((site / "demo_native/lib/libcore.so.1").read_bytes() == core.read_bytes()) == (foreign_plugins == "false")


@pytest.mark.parametrize(
    ("place", "names"),
    [('"cpu", 2, "/libk.so"', ["cpu1/libk.so", "cpu2/libk.so"]), ('"libk_", 2, ".so"', ["libk_1.so", "libk_2.so"])],
)
def test_repair_keeps_libraries_that_share_only_a_soname(tmp_path, place, names):
    files = linking(tmp_path, library(tmp_path / "libcore.so.1", OPENS_BESIDE.replace("PLACE", place)))
    native = {CORE: files.pop(CORE)}
    for value, name in enumerate(names, 1):
        code = f"int kernel(void) {{ return {value}; }}"
        native[f"demo/lib/{name}"] = library(tmp_path / name, code, soname="libk.so", runpath=f"$ORIGIN/{value}")
    phases = make_wheel(tmp_path / "native", native), make_wheel(tmp_path / "python", files)
    cli("repair", *phases, "--out", tmp_path / "out")
    assert output(ANSWER, unpack(tmp_path / "site", *pair_in(tmp_path / "out"))) == "2"


@pytest.mark.parametrize(("value", "status"), [(42, 0), (1, 1)])
def test_the_python_phases_library_is_dropped_only_if_it_is_the_native_one(tmp_path, demo_files, value, status):
    rebuilt = library(tmp_path / "libcore.so.1", f"int answer(void) {{ return {value}; }}", "-g")
    native = make_wheel(tmp_path / "native", {CORE: demo_files[CORE]})
    python = make_wheel(tmp_path / "python", demo_files | {CORE: rebuilt})
    said = cli("repair", native, python, "--out", tmp_path / "out", status=status).stderr
    assert (f"has another {CORE}" in said) == bool(status)


def test_a_thin_wheel_refuses_a_native_wheel_with_other_data(tmp_path):
    files = linking(tmp_path, library(tmp_path / "libcore.so.1", READS_DATA.replace("WAY", "/table.dat")))
    old, new = (
        cut(make_wheel(tmp_path, files | {"demo/lib/table.dat": text}), tmp_path / text, "libraries") for text in "12"
    )
    assert output(ANSWER, unpack(tmp_path / "new", *new)) == "2"
    assert "Install the one that was published with it" in output(
        ANSWER, unpack(tmp_path / "mixed", old[0], new[1]), status=1
    )


@pytest.mark.parametrize("trailer", [b"PAYLOAD", bytes(9)])
def test_bytes_that_are_appended_to_a_binary_stay_where_they_are(tmp_path, demo_files, trailer):
    base = library(tmp_path / "libbase.so", "int base;", "-g")
    tool = compile_to(tmp_path / "tool", "int main() {}", "-g", needs=[base], runpath="$ORIGIN/../lib:/tmp/build")
    tool.write_bytes(tool.read_bytes() + trailer)
    whole = make_wheel(tmp_path, demo_files | {"demo/bin/tool": tool, "demo/lib/libbase.so": base})
    cli("split", whole, "--debug-symbols", tmp_path / "symbols", "--out", tmp_path / "out")
    native, thin = pair_in(tmp_path / "out")
    # Zeros are only padding.
    assert (contents(thin)["demo/bin/tool"] == tool.read_bytes()) == any(trailer)
    run(unpack(tmp_path / "site", native, thin) / "demo/bin/tool")


def test_a_repair_that_would_displace_appended_bytes_is_refused(tmp_path, demo_files):
    module = extension(tmp_path, needs=[demo_files[CORE]]).read_bytes() + b"PAYLOAD"
    native = make_wheel(tmp_path / "native", {CORE: demo_files[CORE]})
    python = make_wheel(tmp_path / "python", INIT | {f"demo/_C{SUFFIX}": module})
    assert "has data appended" in cli("repair", native, python, "--out", tmp_path / "out", status=1).stderr
