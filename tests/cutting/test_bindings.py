"""The layout that relocates the bindings."""

import json
import sysconfig

import pytest
from cutting_kit import behaves_as_whole, cut, output, unpack
from kit import CP, PLATFORM, SUFFIX, Venv, cli, cli_json, compile_to, contents, extension, library, make_wheel, split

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
    assert all(after[path] == before[path] for path in ("demo/__init__.py", "demo/lib/libcore.so.1"))
    assert not any(SUFFIX in path for path in after)
    assert b"Requires-Dist: demo-bindings==1.0\n" in after["demo-1.0.dist-info/METADATA"]
    assert not contents(thin).keys() & (before.keys() | after.keys())
    assert "in one prefix and in two" in result["verified"][0]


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
def test_a_module_keeps_its_name_and_seems_to_be_where_it_was(tmp_path, demo_files, path, extra, name):
    core = demo_files["demo/lib/libcore.so.1"]
    binding = extension(tmp_path, needs=[core], rpath=f"$ORIGIN{'/..' * path.count('/')}/demo.libs")
    code = f"import {name} as m; print(m.answer(), m.__name__, m.__package__, m.__file__.endswith('/{path}'))"
    code += "; print('bindings' in m.__file__.rsplit('/', 5)[-1], hasattr(m, '__path__'))"
    behaves_as_whole(make_wheel(tmp_path, {path: binding, "demo.libs/libcore.so.1": core, **extra}), code, "bindings")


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
    with pytest.raises(SplitBuildError, match=r"would share:\n  demo/a.dat\n  demo/lib/libcore.so.1$"):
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
    files = demo_files | {"demo/embed": embedding, "demo/_C.py": "DATA = __file__", "demo/secret.pyc": ""}
    files[f"demo/_C__mypyc{SUFFIX}"] = demo_files[f"demo/_C{SUFFIX}"]
    with pytest.raises(SplitBuildError) as refusal:
        cut(make_wheel(tmp_path, files), tmp_path / "out", "bindings")
    for reason in ("demo/embed: it is a program", "finds files by its own path", "demo/secret.pyc: it is bytecode"):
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
