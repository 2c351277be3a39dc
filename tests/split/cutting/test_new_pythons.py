"""Generated code on the newest Python, with lazy imports, and without the GIL."""

import pytest
from cutting_kit import LAYOUTS, cut, unpack
from kit import TOOLS, compile_to, library, make_wheel, module_code, require, run

PYTHONS = {"3.15": ["-X", "lazy_imports=all"], "3.14t": []}


class Python:
    def __init__(self, version, layout, folder):
        self.layout, self.folder = layout, folder
        self.command = [TOOLS / f"python{version}/bin/python", *PYTHONS[version], "-W", "error", "-I"]
        require(self.command[0])
        asks = "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'))"
        self.include, self.suffix = run(self.command[0], "-c", asks).stdout.split()
        abi = "cp" + version.replace(".", "")
        self.tag = f"{abi.rstrip('t')}-{abi}-linux_{self.suffix.split('-')[2]}"
        self.core = library(folder / "libcore.so.1")

    def extension(self, name, runpath):
        no_gil = """PyObject *made = PyModule_Create(&module);
        #ifdef Py_GIL_DISABLED
        PyUnstable_Module_SetGIL(made, Py_MOD_GIL_NOT_USED);
        #endif
        return made;"""
        code = module_code(name).replace("return PyModule_Create(&module);", no_gil)
        flags = ["-shared", f"-I{self.include}"]
        return compile_to(self.folder / f"{name}{self.suffix}", code, *flags, needs=[self.core], runpath=runpath)

    def pair(self, files):
        whole = make_wheel(self.folder, files | {"demo/lib/libcore.so.1": self.core}, tag=self.tag)
        return cut(whole, self.folder / "pair", self.layout)

    def output(self, code, *wheels, status=0):
        """With each wheel in a prefix of its own."""
        prefixes = [unpack(self.folder / wheel.stem, wheel) for wheel in wheels]
        paths = "".join(f"site.addsitedir({str(prefix)!r})\n" for prefix in prefixes)
        done = run(*self.command, "-c", f"import site\n{paths}{code}", status=status)
        return (done.stdout + done.stderr).strip()


@pytest.fixture(params=[(version, layout) for version in PYTHONS for layout in LAYOUTS], ids="-".join)
def python(request, tmp_path):
    return Python(*request.param, tmp_path)


def test_the_loader_runs_and_checks_the_build(python):
    module = python.extension("_C", "$ORIGIN/lib")
    native, thin = python.pair({"demo/__init__.py": "from demo._C import answer", f"demo/{module.name}": module})
    code = "import demo; print(demo.answer())"
    assert python.output(code, native, thin) == "42"
    assert python.output(code, thin, native) == "42"
    named = thin if python.layout == "libraries" else native
    assert "demo 1.0 needs demo-" in python.output(code, named, status=1)


def test_a_module_with_no_package(python):
    module = python.extension("alone", "$ORIGIN/demo/lib")
    assert python.output("import alone; print(alone.answer())", *python.pair({module.name: module})) == "42"


def test_another_package_is_served_from_the_start(python):
    module = python.extension("_C", "$ORIGIN/lib")
    pair = python.pair({"demo/__init__.py": "", f"demo/{module.name}": module, "demo/include/core.h": ""})
    user = python.extension("user", "$ORIGIN/demo/lib")
    (named,) = [wheel for wheel in pair if wheel.name.startswith("demo-")]
    unpack(python.folder / named.stem, make_wheel(python.folder, {user.name: user}, "user", tag=python.tag))
    assert python.output("import user; print(user.answer())", *pair) == "42"
