"""Whatever worked with the whole wheel works with the pair, in either layout."""

import os

import pytest
from cutting_kit import LAYOUTS, READS_DATA, behaves_as_whole, cut, output, unpack
from kit import SUFFIX, compile_to, contents, extension, library, make_wheel, require, run, write

pytestmark = pytest.mark.parametrize("layout", LAYOUTS)

ANSWER = "import demo; print(demo.answer())"
COUNTER = "int calls; __thread int local; int answer(void) { return ++calls + local; }"


def real_libraries(wheel):
    return [path for path, data in contents(wheel).items() if b"calls" in data and b"GCC" in data]


@pytest.fixture
def counting(tmp_path):
    """A library with state and versioned symbols, so that a second copy or a lost version shows."""
    script = write(tmp_path, {"map": "CORE_1 { global: answer; calls; local; };"}) / "map"
    core = library(tmp_path / "libcore.so", COUNTER, f"-Wl,--version-script={script}")
    return {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], runpath="$ORIGIN/lib"),
        "demo/lib/libcore.so": core,
    }


def test_python_finds_a_library_by_pattern_or_name(tmp_path, counting, layout):
    code = """import ctypes, glob, demo
found = ctypes.CDLL(glob.glob(demo.__path__[0] + '/lib/*.so*')[0])
print(demo.answer(), found.answer(), demo.open().answer(), ctypes.c_int.in_dll(found, 'calls').value)"""
    counting["demo/__init__.py"] += "\nimport ctypes\ndef open(): return ctypes.CDLL(__path__[0] + '/lib/libcore.so')"
    native, thin = behaves_as_whole(make_wheel(tmp_path, counting), code, layout)
    assert (len(real_libraries(native)), real_libraries(thin)) == (1, [])


def test_another_package_links_the_library_where_it_was(tmp_path, counting, layout):
    solver = extension(tmp_path, "_solve", needs=[counting["demo/lib/libcore.so"]], runpath="$ORIGIN/../demo/lib")
    addon = make_wheel(tmp_path, {"addon/__init__.py": "", f"addon/{solver.name}": solver}, "addon")
    counting["demo/__init__.py"] = ""
    code = "import demo, addon._solve as s, demo._C as c; print(s.answer(), c.answer())"
    pair = behaves_as_whole(make_wheel(tmp_path, counting), code, layout, [addon])
    first = "import addon._solve as s, demo._C as c; print(s.answer(), c.answer())"
    assert output(first, unpack(tmp_path / "site", *pair, addon)) == "1 2"
    assert not any(path.endswith(".pth") for wheel in pair for path in contents(wheel))

    # With headers, others are expected to link it, also in two prefixes and before anything imports the project.
    (tmp_path / "sdk").mkdir()
    behaves_as_whole(make_wheel(tmp_path / "sdk", counting | {"demo/include/core.h": ""}), first, layout, [addon])


def test_another_package_links_it_through_a_library_of_its_own(tmp_path, counting, layout):
    source = "int answer(void); int middle(void) { return answer(); }"
    middle = library(tmp_path / "libmiddle.so", source, needs=[counting["demo/lib/libcore.so"]])
    search = "$ORIGIN:$ORIGIN/../demo/lib"
    solver = extension(tmp_path, "_solve", "middle()", "int middle(void);", needs=[middle], rpath=search)
    addon = make_wheel(tmp_path, {f"addon/{solver.name}": solver, "addon/libmiddle.so": middle}, "addon")
    counting["demo/__init__.py"] = ""
    behaves_as_whole(
        make_wheel(tmp_path, counting), "import demo, addon._solve as s; print(s.answer())", layout, [addon]
    )


def test_another_package_keeps_its_own_library_of_the_same_name(tmp_path, counting, layout):
    theirs = library(tmp_path / "theirs/libcore.so", "int answer(void) { return 7; }")
    solver = extension(tmp_path, "_solve", needs=[theirs], runpath="$ORIGIN")
    addon = make_wheel(tmp_path, {f"addon/{solver.name}": solver, "addon/libcore.so": theirs}, "addon")
    counting["demo/__init__.py"] = ""
    behaves_as_whole(
        make_wheel(tmp_path, counting), "import demo, addon._solve as s; print(s.answer())", layout, [addon]
    )


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_program_links_and_runs_from_the_old_folder(tmp_path, counting, layout, linker):
    require(f"ld.{linker}")
    folder = unpack(tmp_path / "site", *cut(make_wheel(tmp_path, counting), tmp_path / "pair", layout)) / "demo/lib"
    code = "extern int calls; extern __thread int local; int answer(void);"
    code += "int main() { calls = 30; local = 11; return answer(); }"
    flags = [
        f"-fuse-ld={linker}",
        "-Wl,--fatal-warnings",
        "-fno-PIC",
        "-no-pie",
        "-Wl,--as-needed",
        f"-L{folder}",
        "-lcore",
    ]
    assert run(compile_to(tmp_path / "app", code, *flags, runpath=folder), status=42).stderr == ""


@pytest.mark.parametrize(
    ("way", "data"), [("/../../share/table.dat", "demo/share/table.dat"), ("/../../../tables/a.dat", "tables/a.dat")]
)
def test_a_library_reads_data_far_from_itself(tmp_path, layout, way, data):
    """Beside much other data, its strings tell. Otherwise it need have none."""
    has_much_data = data.startswith("tables")
    core = library(tmp_path / "libcore.so", READS_DATA.replace("WAY", way), *["-fno-builtin"] * has_much_data)
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], runpath="$ORIGIN/lib/x86_64"),
        "demo/lib/x86_64/libcore.so": core,
        data: "42",
        "demo/weights.bin": os.urandom(2 << 20) if has_much_data else "",
    }
    reads_too = f"; print(open(demo.__path__[0] + '/../{data}').read())"
    behaves_as_whole(make_wheel(tmp_path, files), ANSWER + reads_too, layout)


def test_bindings_find_their_data_and_plugins(tmp_path, demo_files, layout):
    declarations = READS_DATA.replace("WAY", "/share/table.dat").replace("int answer", "int unused")
    plugin = '((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "answer"))()'
    files = demo_files | {
        f"demo/_more{SUFFIX}": extension(
            tmp_path, "_more", f"from_file() + {plugin}", declarations, rpath="$ORIGIN/lib"
        ),
        "demo/lib/libplugin.so": library(tmp_path / "libplugin.so"),
        "demo/share/table.dat": "100",
    }
    code = "import demo._more as m, os; print(m.answer(), os.listdir(os.path.dirname(m.__file__) + '/share'))"
    behaves_as_whole(make_wheel(tmp_path, files), code, layout)


def test_an_import_loads_no_further_library(tmp_path, demo_files, layout):
    loud = library(
        tmp_path / "libloud.so", '__attribute__((constructor)) void start(void) { puts("loud"); fflush(0); }'
    )
    files = demo_files | {
        "demo/lib/libloud.so": loud,
        f"demo/_loud{SUFFIX}": extension(tmp_path, "_loud", "0", needs=[loud], runpath="$ORIGIN/lib"),
    }
    behaves_as_whole(
        make_wheel(tmp_path, files), "import demo; print(demo.answer(), flush=True); import demo._loud", layout
    )


def test_libraries_with_no_package_are_served_by_a_startup_file(tmp_path, demo_files, layout):
    """As in cmeel's packages: nothing imports the project, and others link its libraries."""
    core = demo_files["demo/lib/libcore.so.1"]
    glue = library(tmp_path / "libglue.so", "void *PyList_New(); void *f() { return PyList_New(0); }", needs=[core])
    user = extension(tmp_path, "user", needs=[core, glue], rpath="$ORIGIN/prefix.d/lib")
    whole = make_wheel(tmp_path, {f"prefix.d/lib/{path.name}": path for path in (core, glue)})
    behaves_as_whole(
        whole, "import user; print(user.answer())", layout, [make_wheel(tmp_path, {user.name: user}, "user")]
    )


def test_another_distribution_installs_a_needed_library_into_the_same_folder(tmp_path, layout):
    base = library(tmp_path / "libbase.so", "int base(void) { return 5; }")
    source = "int base(void); int answer(void) { return base(); }"
    core = library(tmp_path / "libcore.so", source, needs=[base], runpath="$ORIGIN")
    direct = extension(tmp_path, "_direct", "base()", "int base(void);", needs=[base], runpath="$ORIGIN/lib")
    files = {
        "demo/__init__.py": "",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], runpath="$ORIGIN/lib"),
        f"demo/{direct.name}": direct,
        "demo/lib/libcore.so": core,
    }
    other = make_wheel(tmp_path, {"demo/lib/libbase.so": base}, "other")
    for name in ("_C", "_direct"):
        (tmp_path / name).mkdir()
        code = f"import demo.{name} as module; print(module.answer())"
        behaves_as_whole(make_wheel(tmp_path / name, files), code, layout, [other])


def test_a_soname_need_not_be_the_files_name(tmp_path, layout):
    """As in torchvision: one module needs the bundled copy by file name, and another by its SONAME."""
    by_file = library(tmp_path / "link/libcore.0a1b2c3d.so.1")
    real = library(tmp_path / by_file.name, soname="libcore.so.1")
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[by_file], rpath="$ORIGIN/../demo.libs"),
        f"demo/_later{SUFFIX}": extension(tmp_path, "_later", needs=[real]),
        f"demo.libs/{real.name}": real,
    }
    native, _ = behaves_as_whole(make_wheel(tmp_path, files), "import demo._later as m; print(m.answer())", layout)
    assert real.read_bytes() in contents(native).values()


def test_each_package_is_a_link_into_a_store(tmp_path, demo, layout):
    (site := tmp_path / "site").mkdir()
    for number, wheel in enumerate(cut(demo, tmp_path / "pair", layout)):
        for entry in unpack(tmp_path / f"store-{number}", wheel).iterdir():
            # Relocated bindings have a folder of the package's name too.
            if not (site / entry.name).exists():
                (site / entry.name).symlink_to(entry)
    assert output(ANSWER, site) == "42"


def test_under_a_real_musl_in_one_prefix_and_in_two(tmp_path, layout):
    """A small program stands in for Python: it opens what the generated tables say, and then the module."""
    require("musl-gcc")
    musl = {"compiler": ["musl-gcc"]}
    base = library(tmp_path / "libbase.so", "int base(void) { return 42; }", **musl)
    core = library(tmp_path / "libcore.so.1", "int answer(void) { return base(); }", needs=[base], **musl)
    code = "int PyInit__C(void) { return answer(); }"
    binding = library(tmp_path / "_C.so", code, soname=False, needs=[core], runpath="$ORIGIN/lib", **musl)
    files = {"demo/__init__.py": "", "demo/_C.so": binding, "demo/lib/libcore.so.1": core, "demo/lib/libbase.so": base}
    pair = cut(make_wheel(tmp_path, files, tag="cp311-cp311-musllinux_1_2_x86_64"), tmp_path / "pair", layout)
    opener = """#include <dlfcn.h>
    int main(int count, char **files) {
      void *last;
      while (*++files) if (!(last = dlopen(*files, RTLD_NOW))) return puts(dlerror()), 1;
      return ((int (*)(void))dlsym(last, "PyInit__C"))();
    }"""
    program = compile_to(tmp_path / "open", opener, **musl)
    native, thin = unpack(tmp_path / "native", pair[0]), unpack(tmp_path / "thin", pair[1])
    (path,) = [name for name in contents(pair[1]) if name.startswith("demo/_C")]
    run(program, unpack(tmp_path / "one", *pair) / path, status=42)
    run(program, thin / path, status=1)
    if layout == "bindings":
        in_the_view = output(f"import _demo_split_loader as loader; print(loader.installed({path!r}))", native, thin)
        run(program, in_the_view, status=42)
        return
    asks = f"""import sys, _demo_split_loader as loader
preloader = sys.modules[loader.PRELOADER]
preloader._open = lambda file, library: print(file)
sys.audit("import", "_C", {str(thin / path)!r}, None, None, None)"""
    run(program, *output(asks, native, thin).splitlines(), thin / path, status=42)


def test_a_child_process_finds_the_library_in_its_old_folder(tmp_path, counting, layout):
    """As torch.compile's probe does: the child never imports the project."""
    user = library(tmp_path / "libuser.so", "int use(void) { return answer(); }", needs=[tmp_path / "libcore.so"])
    code = f"""import demo, os, subprocess, sys
folders = [demo.__path__[0] + "/lib", os.environ.get("LD_LIBRARY_PATH", "/none")]
child = [sys.executable, "-ISc", "import ctypes; print(ctypes.CDLL('{user}').use())"]
subprocess.run(child, env=os.environ | {{"LD_LIBRARY_PATH": ":".join(folders)}}, check=True)"""
    behaves_as_whole(make_wheel(tmp_path, counting | {"demo/include/core.h": ""}), code, layout)


def test_without_headers_the_environment_is_left_alone(tmp_path, counting, layout):
    code = "import os; before = dict(os.environ); import demo; print(dict(os.environ) == before)"
    behaves_as_whole(make_wheel(tmp_path, counting), code, layout)


def test_a_module_finds_the_bindings_beside_its_resolved_path(tmp_path, demo_files, layout):
    start = """import os
from demo import config
__path__ = [os.path.dirname(os.path.realpath(config.__file__))]
from demo._C import answer"""
    whole = make_wheel(tmp_path, demo_files | {"demo/__init__.py": start, "demo/config.py": ""})
    behaves_as_whole(whole, "import demo; print(demo.answer())", layout)
