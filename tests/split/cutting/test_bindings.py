"""The layout that relocates the bindings."""

import json
import os
import shutil
import sys
import sysconfig

import pytest
from cutting_kit import READS_DATA, behaves_as_whole, cut, output, unpack
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    Venv,
    cli,
    cli_json,
    compile_to,
    contents,
    extension,
    library,
    make_wheel,
    run,
    simple_files,
    split,
)

from orchestrator import SplitBuildError

ANSWER = "import demo; print(demo.answer())"
BINDINGS = ["--relocate", "bindings"]
GLUE = "void *PyLong_FromLong(long); int calls; int answer(void) { return PyLong_FromLong(1) ? ++calls : 0; }"


def for_python(folder, python, files):
    return make_wheel(folder, files, tag=f"{python}-{python}-{PLATFORM}")


def test_nothing_but_the_bindings_leaves_its_path(demo, tmp_path):
    result = cli_json("split", demo, *BINDINGS, "--verify", "--out", tmp_path / "out")
    native, thin = (tmp_path / wheel["path"] for wheel in result["wheels"])
    assert (native.name, thin.name) == (f"demo-1.0-py3-none-{PLATFORM}.whl", demo.name.replace("demo", "demo_bindings"))
    before, after = contents(demo), contents(native)
    assert after["demo/lib/libcore.so.1"] == before["demo/lib/libcore.so.1"]
    assert before[f"demo/_C{SUFFIX}"] in contents(thin).values()
    assert {path for path in after if path.startswith("demo/")} == {
        "demo/__init__.py",
        "demo/_C.py",
        "demo/lib/libcore.so.1",
    }
    assert not any(SUFFIX in path for path in after)
    assert b"Requires-Dist: demo-bindings==1.0\n" in after["demo-1.0.dist-info/METADATA"]
    assert not contents(thin).keys() & (before.keys() | after.keys())
    assert "in one prefix and in two" in result["verified"][0]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_going_back_and_uninstalling_with_the_bindings_left_over(demo_files, tmp_path, installer):
    old = make_wheel(tmp_path, simple_files(tmp_path / "old", value=7), version="0.9")
    venv = Venv(tmp_path / "venv", installer).install(old)
    venv.install(*cut(make_wheel(tmp_path, demo_files), tmp_path / "out", "bindings"))
    assert venv.output(ANSWER) == "42"
    assert venv.install(old).output(f"{ANSWER}; print(demo._C.__file__.endswith({SUFFIX!r}))") == "7\nTrue"
    venv.pip("uninstall", "demo")
    assert list(venv.site.glob("demo/_C.*.so"))
    assert venv.output("import demo", status=1).endswith("ModuleNotFoundError: No module named 'demo'")


def test_upgrading_going_back_and_an_absent_half(demo_files, tmp_path):
    old = make_wheel(tmp_path, demo_files, version="0.9")
    native, _ = cut(make_wheel(tmp_path, demo_files), tmp_path / "out", "bindings")
    venv = Venv(tmp_path / "venv").install(old)
    venv.installer = "pip"
    venv.pip("install", "--no-index", "--find-links", native.parent, "-U", "demo")
    assert venv.output(ANSWER) == "42"
    venv.installer = "uv"
    venv.pip("uninstall", "demo-bindings")
    error = venv.output(ANSWER, status=1)
    assert "demo 1.0 needs demo-bindings 1.0" in error
    assert '--force-reinstall --no-deps "demo-bindings==1.0"' in error
    assert venv.install(old).output(ANSWER) == "42"
    elsewhere = ["--python-version", "3.8", "--no-index", "--find-links", native.parent, "--reinstall", "demo==1.0"]
    assert "demo-bindings" in venv.pip("install", *elsewhere, status=1).stderr


@pytest.mark.parametrize(
    ("path", "extra", "name"),
    [
        (f"_C{SUFFIX}", {}, "_C"),
        ("space/inner/_C.abi3.so", {}, "space.inner._C"),
        (f"demo/_C{SUFFIX}", {"demo/__init__.py": "", "demo/_C.py": "raise OSError"}, "demo._C"),
        (f"demo/_C{SUFFIX}", {"demo/__init__.py": "", "demo/_C/stubs.pyi": ""}, "demo._C"),
        (f"_C/__init__{SUFFIX}", {"_C/sub.py": ""}, "_C.sub, _C"),
    ],
    ids=["lone", "namespace", "beside-its-source", "beside-a-folder", "compiled-init"],
)
def test_a_module_keeps_its_name_and_its_folder(tmp_path, demo_files, path, extra, name):
    core = demo_files["demo/lib/libcore.so.1"]
    binding = extension(tmp_path, needs=[core], rpath=f"$ORIGIN{'/..' * path.count('/')}/demo.libs")
    code = f"""import ctypes, importlib, os, {name} as m
print(m.answer(), m.__name__, m.__package__, hasattr(m, "__path__"), bool(ctypes.CDLL(m.__file__).PyInit__C))
print(open(os.path.dirname(m.__file__) + "/beside.txt").read(), importlib.reload(m).answer(), m.__file__[-3:])"""
    files = {path: binding, "demo.libs/libcore.so.1": core, os.path.join(os.path.dirname(path), "beside.txt"): "data"}
    _, thin = behaves_as_whole(make_wheel(tmp_path, files | extra), code, "bindings")
    assert binding.read_bytes() in contents(thin).values()


@pytest.mark.parametrize("path", [f"demo/_C{SUFFIX}", "demo/_C.so", f"_C{SUFFIX}"])
def test_a_module_loads_lazily(tmp_path, path):
    code = f"""import importlib.util as util, sys
spec = util.find_spec({path.partition(".")[0].replace("/", ".")!r})
spec.loader = util.LazyLoader(spec.loader)
module = sys.modules[spec.name] = util.module_from_spec(spec)
spec.loader.exec_module(module)
print(module.answer())"""
    files = {"demo/__init__.py": "", path: extension(tmp_path, expression="5")}
    behaves_as_whole(make_wheel(tmp_path, files), code, "bindings")


def test_the_package_sees_its_modules_and_data_as_before(tmp_path, demo_files):
    files = demo_files | {"demo/_C.py": "", "demo/_C.pyi": "", "demo/data.txt": "7", "demo/__main__.py": "print(8)"}
    files[f"demo/only/_D{SUFFIX}"] = extension(tmp_path, "_D", "3")
    code = """import glob, importlib.resources, os, pkgutil, demo.only._D
print([(module.name, module.ispkg) for module in pkgutil.iter_modules(demo.__path__)], demo.only._D.answer())
print(len(glob.glob(os.path.dirname(demo.__file__) + "/_C.*so")), type(demo._C.__loader__).__name__)
print(importlib.resources.files(demo).joinpath("data.txt").read_text(), pkgutil.get_data("demo", "data.txt"))"""
    behaves_as_whole(make_wheel(tmp_path, files), code, "bindings")
    bindings_first = {"PYTHONPATH": f"{tmp_path}/second:{tmp_path}/first"}
    assert run(sys.executable, "-S", "-m", "demo", env=bindings_first).stdout == "8\n"


@pytest.mark.parametrize(
    ("name", "has_forwarder"),
    [
        ("'_C' + sysconfig.get_config_var('EXT_SUFFIX')", True),
        ("os.path.basename(glob.glob(__path__[0] + '/_C.cp*.so')[0])", True),
        ("os.path.basename(glob.glob(__path__[0] + '/_C*.so')[0])", False),
    ],
)
def test_code_that_works_out_a_modules_file_name(tmp_path, demo_files, name, has_forwarder):
    init = f"import ctypes, glob, os, sysconfig\nopened = ctypes.CDLL(os.path.join(__path__[0], {name}))"
    code = "import demo._C; print(demo._C.answer(), demo.opened.answer())"
    native, _ = behaves_as_whole(make_wheel(tmp_path, demo_files | {"demo/__init__.py": init}), code, "bindings")
    assert (f"demo/_C{SUFFIX}" in contents(native)) == has_forwarder


def test_a_module_that_another_links_also_for_a_python_that_is_added_later(tmp_path):
    def wheel(folder, suffix, python):
        counts = "int calls; int answer(void) { return ++calls; }"
        base = extension(tmp_path / folder, "_base", declarations=counts).rename(tmp_path / folder / f"_base{suffix}")
        user = extension(tmp_path / folder, needs=[base], runpath="$ORIGIN")
        files = {"demo/__init__.py": "", f"demo/_base{suffix}": base, f"demo/_C{suffix}": user}
        return for_python(tmp_path / folder, python, files)

    code = "import demo._C, demo._base; print(demo._C.answer(), demo._base.answer())"
    ours = wheel("ours", SUFFIX, CP)
    behaves_as_whole(ours, code, "bindings")
    native, _ = cut(wheel("other", SUFFIX.replace(CP[2:], "310"), "cp310"), tmp_path / "first", "bindings")
    (thin,) = split(ours, tmp_path / "later", *BINDINGS, "--native-wheel", native)
    assert output(code, unpack(tmp_path / "site", native, thin)) == "1 2"


def test_another_pythons_module_is_not_made_importable(tmp_path, demo_files):
    stray = {f"demo/_old{SUFFIX.replace(CP[2:], '39')}": extension(tmp_path, "_old", "1"), "demo/_old.py": "SOURCE = 1"}
    behaves_as_whole(make_wheel(tmp_path, demo_files | stray), "import demo._old as m; print(m.SOURCE)", "bindings")


def test_a_module_that_resolves_its_own_path_finds_its_data(tmp_path):
    reads = READS_DATA.replace("strcpy(path, me.dli_fname)", "realpath(me.dli_fname, path)").replace("WAY", "/a.dat")
    files = {"demo/__init__.py": "", f"demo/_C{SUFFIX}": extension(tmp_path, declarations=reads), "demo/a.dat": "9"}
    behaves_as_whole(make_wheel(tmp_path, files), "import demo._C; print(demo._C.answer())", "bindings")


def test_every_file_is_a_link_as_under_bazel(tmp_path, demo):
    pair = cut(demo, tmp_path / "pair", "bindings")
    for number, wheel in enumerate(pair):
        store = unpack(tmp_path / f"store{number}", wheel)
        for site in ("together", f"apart{number}"):
            shutil.copytree(store, tmp_path / site, copy_function=os.symlink, dirs_exist_ok=True)
    assert output(ANSWER, tmp_path / "together") == output(ANSWER, tmp_path / "apart1", tmp_path / "apart0") == "42"


def test_links_go_only_where_nobody_else_can_write(tmp_path, demo):
    prefixes = [unpack(tmp_path / wheel.stem, wheel) for wheel in cut(demo, tmp_path / "pair", "bindings")]
    # Nobody can make the folder for links beside the project.
    for prefix in prefixes:
        (prefix / ".split-build-views").touch()
    open_to_all = tmp_path / "cache/split-build-views"
    open_to_all.mkdir(parents=True)
    open_to_all.chmod(0o777)
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "temporary")}
    answer, file = output(f"{ANSWER}; print(demo.__file__)", *prefixes, env=env).splitlines()
    assert (answer, file.startswith(env["TMPDIR"]), list(open_to_all.iterdir())) == ("42", True, [])
    assert output(ANSWER, unpack(tmp_path / "one", *(tmp_path / "pair").iterdir()), env=env | {"TMPDIR": "/x"}) == "42"
    assert len(list((tmp_path / "temporary").glob("*/*"))) == 1


@pytest.mark.parametrize("has_module", [True, False])
def test_a_library_that_depends_on_python_is_still_linked_where_it_was(tmp_path, has_module):
    glue = library(tmp_path / "libglue.so", GLUE)
    files = {"demo/__init__.py": "", "demo/lib/libglue.so": glue}
    if has_module:
        files["demo/__init__.py"] = "from demo._C import answer; answer()"
        files["demo/_C.so"] = extension(tmp_path, needs=[glue], runpath="$ORIGIN/lib")
    user = extension(tmp_path, "user", needs=[glue], runpath="$ORIGIN/demo/lib")
    addon = make_wheel(tmp_path, {user.name: user}, "addon")
    code = "import demo, user; print(user.answer())"
    native, _ = behaves_as_whole(make_wheel(tmp_path, files), code, "bindings", [addon])
    assert any(path.endswith(".pth") for path in contents(native)) != has_module


def test_a_module_that_python_only_opens_by_path(tmp_path):
    raw = library(tmp_path / "_raw.abi3.so", "int PyInit__raw(void) { return 0; } int seven(void) { return 7; }")
    opens = "import ctypes, demo._C\nraw = ctypes.CDLL(__path__[0] + '/_raw.abi3.so')\n"
    opens += "own = ctypes.CDLL(demo._C.__file__)"
    files = {"demo/__init__.py": opens, "demo/_raw.abi3.so": raw}
    files["demo/_C.so"] = extension(tmp_path, expression="1")
    code = "import demo; print(demo.raw.seven(), bool(demo.own.PyInit__C))"
    behaves_as_whole(make_wheel(tmp_path, files), code, "bindings")


LOADS_ITS_SIBLING = """
import importlib.machinery as machinery, importlib.util as util, os
spec = util.spec_from_loader('demo.inner', machinery.ExtensionFileLoader('demo.inner', __file__))
inner = util.module_from_spec(spec)
table = open(os.path.join(os.path.dirname(__file__), 'table.txt')).read()
"""


@pytest.mark.parametrize("init", ["", "import os, demo._C; os.stat(os.path.dirname(demo._C.__file__) + '/other.py')"])
def test_a_file_that_holds_several_modules_loads_the_others(tmp_path, init):
    bundle = f"""#include <Python.h>
    static int start(PyObject *module) {{
        PyObject *names = PyModule_GetDict(module);
        return PyRun_String({json.dumps(LOADS_ITS_SIBLING)}, Py_file_input, names, names) ? 0 : -1;
    }}
    static PyModuleDef_Slot slots[] = {{{{Py_mod_exec, start}}, {{0}}}};
    static PyModuleDef outer = {{PyModuleDef_HEAD_INIT, "_C", .m_slots = slots}};
    static PyModuleDef inner = {{PyModuleDef_HEAD_INIT, "inner", "within"}};
    PyMODINIT_FUNC PyInit__C(void) {{ return PyModuleDef_Init(&outer); }}
    PyMODINIT_FUNC PyInit_inner(void) {{ return PyModuleDef_Init(&inner); }}"""
    module = compile_to(tmp_path / f"_C{SUFFIX}", bundle, "-shared", f"-I{sysconfig.get_path('include')}")
    files = {"demo/__init__.py": init, f"demo/_C{SUFFIX}": module, "demo/table.txt": "7", "demo/other.py": ""}
    behaves_as_whole(make_wheel(tmp_path, files), "from demo._C import *; print(inner.__doc__, table)", "bindings")


def test_libraries_that_need_each_other_unlinked_load_as_one_group(tmp_path):
    first = library(tmp_path / "liba.so", "extern int value; int answer(void) { return value; }", soname=False)
    second = library(tmp_path / "libb.so", "int value = 42;")
    files = {"demo/__init__.py": "from demo._C import answer", "demo/liba.so": first, "demo/libb.so": second}
    files["demo/_C.so"] = extension(tmp_path, needs=[first, second], runpath="$ORIGIN")
    behaves_as_whole(make_wheel(tmp_path, files), ANSWER, "bindings")


def test_modules_that_differ_between_pythons_go_with_the_bindings(tmp_path, demo_files):
    def wheel(python):
        binding = {f"demo/_C.cpython-{python[2:]}-x86_64-linux-gnu.so": demo_files[f"demo/_C{SUFFIX}"]}
        shared = {path: content for path, content in demo_files.items() if SUFFIX not in path}
        config = {"demo/config.py": f"import os; BUILT_FOR = {python!r}; HERE = os.path.dirname(__file__)"}
        return for_python(tmp_path, python, shared | binding | config | {f"demo/only_{python}.py": ""})

    native, other, thin = cut([wheel("cp310"), wheel(CP)], tmp_path / "out", "bindings")
    site = unpack(tmp_path / "site", native, thin)
    code = f"import demo.config as c, demo.only_{CP}; print(demo.answer(), c.BUILT_FOR, c.HERE == demo.__path__[0])"
    assert output(code, site) == f"42 {CP} True"
    assert "No module named 'demo.only_cp310'" in output("import demo.only_cp310", site, status=1)
    assert "is for cp310" in output(ANSWER, unpack(tmp_path / "wrong", native, other), status=1)
    later = split(wheel(CP), tmp_path / "later", *BINDINGS, "--native-wheel", native)
    assert [path.read_bytes() for path in later] == [thin.read_bytes()]


def test_other_files_that_differ_are_refused_by_name(tmp_path, demo_files):
    ours = make_wheel(tmp_path, demo_files | {"demo/a.dat": "1"})
    rebuilt = library(tmp_path / "same/libcore.so.1", "int answer(void) { return 42; }", "-Wl,--build-id=0x0123")
    changed = library(tmp_path / "changed/libcore.so.1", "int answer(void) { return 1; }")

    def other(core, data):
        files = {**demo_files, "demo/lib/libcore.so.1": core, "demo/a.dat": data}
        files["demo/_C.so"] = files.pop(f"demo/_C{SUFFIX}")
        return for_python(tmp_path, "cp310", files)

    assert len(cut([ours, other(rebuilt, "1")], tmp_path / "out", "bindings")) == 3
    with pytest.raises(SplitBuildError, match=r"would share:\n  demo/a.dat$"):
        cut([ours, other(changed, "2")], tmp_path / "none", "bindings")


def test_a_wheel_that_needs_no_python_becomes_one_wheel(tmp_path, demo_files):
    wheel = make_wheel(tmp_path, {"demo/__init__.py": "", "demo/libcore.so": demo_files["demo/lib/libcore.so.1"]})
    done = cli("split", wheel, *BINDINGS, "--out", tmp_path / "out")
    assert "needs no pair" in done.stdout
    (lone,) = (tmp_path / "out").iterdir()
    assert lone.name == f"demo-1.0-py3-none-{PLATFORM}.whl"
    assert f"Requires-Python: >=3.{CP[3:]}".encode() in contents(lone)["demo-1.0.dist-info/METADATA"]


def test_what_cannot_be_made_right_is_refused(tmp_path, demo_files):
    embedding = compile_to(tmp_path / "embed", "int main() {}", needs=[library(tmp_path / "libpython3.11.so.1.0")])
    files = demo_files | {"demo/embed": embedding, "demo/secret.pyc": ""}
    with pytest.raises(SplitBuildError) as refusal:
        cut(make_wheel(tmp_path, files), tmp_path / "out", "bindings")
    for reason in ("demo/embed: it is a program", "demo/secret.pyc: it is bytecode"):
        assert reason in refusal.value.message


def test_reuse_does_not_apply_and_the_first_layouts_keys_are_passed_over(demo, tmp_path):
    native, _ = cut(demo, tmp_path / "first", "libraries")
    flags = [*BINDINGS, "--native-wheel", native, "--reuse-native", "--out", tmp_path / "none"]
    assert "--reuse-native does not apply" in cli("split", demo, *flags, status=2).stderr
    rules = 'move = ["*.py"]\n[native]\nname = "other"\n[[patches]]\nfile = "absent"\nfind = "a"\nreplace = "b"\n'
    assert [path.name.partition("-")[0] for path in cut(demo, tmp_path / "out", "bindings", rules)] == [
        "demo",
        "demo_bindings",
    ]


@pytest.mark.parametrize("name", ["_C.so", f"_C{SUFFIX}"])
def test_a_module_that_is_exported_to_cmake_is_still_found_and_linked(tmp_path, name):
    module = extension(tmp_path, expression="shared()", declarations="int shared(void) { return 42; }")
    location = f'set(location "${{_IMPORT_PREFIX}}/{name}")\n'
    files = {"demo/__init__.py": "from demo._C import answer", f"demo/{name}": module, "demo/include/demo.h": ""}
    whole = make_wheel(tmp_path, files | {"demo/lib/cmake/demo/demoTargets.cmake": location})
    behaves_as_whole(whole, ANSWER, "bindings")
    installed = tmp_path / "together/demo"
    assert (installed / "lib/cmake/demo/demoTargets.cmake").read_text() == location
    assert " shared\n" in run("nm", "-D", "--defined-only", installed / name).stdout


@pytest.mark.parametrize("beside", [{}, {"demo/_C.py": "def answer(): return 1"}])
def test_leftover_bindings_hide_nothing_of_a_pure_release(demo_files, tmp_path, beside):
    pair = cut(make_wheel(tmp_path, demo_files | beside), tmp_path / "out", "bindings")
    venv = Venv(tmp_path / "venv").install(*pair)
    origin = "import importlib.util; print(importlib.util.find_spec('demo._C').origin[-3:])"
    assert venv.output(f"{origin}; {ANSWER}") == ".so\n42"
    pure = {"demo/__init__.py": demo_files["demo/__init__.py"], "demo/_C.py": "def answer(): return 2"}
    assert venv.install(make_wheel(tmp_path, pure, version="2.0", tag="py3-none-any")).output(ANSWER) == "2"


def test_a_reinstall_in_two_prefixes_runs_the_new_code_and_keeps_what_the_package_wrote(demo_files, tmp_path):
    def reinstalled(number, files):
        native, thin = cut(make_wheel(tmp_path, demo_files | files), tmp_path / f"pair{number}", "bindings")
        for folder in ("first", "second"):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
        return unpack(tmp_path / "first", native), unpack(tmp_path / "second", thin)

    def kept(number, files):
        """An installer leaves what it did not install."""
        views = (tmp_path / "first/.split-build-views").rename(tmp_path / "views")
        prefixes = reinstalled(number, files)
        views.rename(tmp_path / "first/.split-build-views")
        return prefixes

    prefixes = reinstalled(1, {"demo/rules.py": "VALUE = 1", "demo/gone.py": "", "demo/data/gone.txt": ""})
    writes = "import demo.rules, demo.gone; open(demo.__path__[0] + '/mine.ini', 'w').write('mine')"
    output(writes, *prefixes)
    names = "{'mine.ini', 'gone.py', 'data'} & {*os.listdir(demo.__path__[0])}"
    code = f"import os, demo.rules; print(demo.rules.VALUE, {names})"
    assert output(code, *kept(2, {"demo/rules.py": "VALUE = 2"})) == "2 {'mine.ini'}"


def test_a_package_that_is_run_again_stays_where_it_is(demo_files, tmp_path):
    code = "import demo; exec(open(demo.__file__).read(), vars(demo)); import demo.other; print(demo.other.VALUE)"
    behaves_as_whole(make_wheel(tmp_path, demo_files | {"demo/other.py": "VALUE = 1"}), code, "bindings")
