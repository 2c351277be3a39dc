"""Made-up inputs of any size, for timing a command at one size and at ten times that."""

import sys

from trials.common import ROOT

sys.path.append(str(ROOT / "tests"))
from kit import SUFFIX, extension, library, make_wheel, simple_files

FINDS_ITSELF = "int dladdr(); void *dlopen(); int answer(void) { return dladdr(0, 0) + !dlopen(0, 0); }"


def with_data_files(folder, count):
    """Data beside a library that can find its own folder."""
    files = simple_files(folder) | {"demo/lib/libcore.so.1": library(folder / "libcore.so.1", FINDS_ITSELF)}
    return make_wheel(folder, files | {f"demo/share/{n // 100}/table_{n}.dat": f"{n}\n" * 20 for n in range(count)})


def with_modules(folder, count):
    """Python modules, some of which open libraries."""
    code = "import ctypes\ndef open_it(): return ctypes.CDLL('libother_{}.so')\n"
    modules = {f"demo/part_{n // 100}/module_{n}.py": code.format(n) for n in range(count)}
    return make_wheel(folder, simple_files(folder) | modules)


def with_libraries(folder, count):
    """A tree of libraries, each of which needs two more. They are one compiled library under many names."""
    children = [library(folder / f"lib{name}.so", "int leaf;") for name in ("LEFT_", "RIGHT")]
    template = library(folder / "libSELF_.so", FINDS_ITSELF, needs=children, runpath="$ORIGIN").read_bytes()
    files = {}
    for number in range(count):
        left, right = (min(2 * number + step, count) for step in (1, 2))
        data = template.replace(b"SELF_", b"%05d" % number).replace(b"LEFT_", b"%05d" % left)
        files[f"demo/lib/lib{number:05}.so"] = data.replace(b"RIGHT", b"%05d" % right)
    files[f"demo/lib/lib{count:05}.so"] = library(folder / f"lib{count:05}.so", "int leaf;")
    root = library(folder / "lib00000.so")
    files[f"demo/_C{SUFFIX}"] = extension(folder, needs=[root], runpath="$ORIGIN/lib")
    return make_wheel(folder, files | {"demo/__init__.py": "import ctypes; ctypes.CDLL('libz.so.1')"})


def versions(folder, count):
    return [make_wheel(folder, {"demo.py": ""}, version=f"1.{n}", tag="py3-none-any") for n in range(count)]
