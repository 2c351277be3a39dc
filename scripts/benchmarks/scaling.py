"""Made-up inputs of any size, for timing a command at one size and at ten times that."""

import os
import sys

from trials.common import ROOT

sys.path.append(str(ROOT / "tests"))
from kit import CP, SUFFIX, TAG, Build, append, extension, library, make_wheel, simple_files, write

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


def with_libraries(folder, count, padding=0):
    """A tree of libraries, each of which needs two more. They are one compiled library under many names.

    Each has an array of `padding` bytes that do not compress.
    """
    children = [library(folder / f"lib{name}.so", "int leaf;") for name in ("LEFT_", "RIGHT")]
    source = f'{FINDS_ITSELF}\nchar padding[{padding} + 8] = "PADDING";'
    template = library(folder / "libSELF_.so", source, needs=children, runpath="$ORIGIN").read_bytes()
    files = {}
    for number in range(count):
        left, right = (min(2 * number + step, count) for step in (1, 2))
        data = template.replace(b"SELF_", b"%05d" % number).replace(b"LEFT_", b"%05d" % left)
        data = data.replace(b"RIGHT", b"%05d" % right)
        files[f"demo/lib/lib{number:05}.so"] = data.replace(b"PADDING" + bytes(padding), os.urandom(7 + padding))
    files[f"demo/lib/lib{count:05}.so"] = library(folder / f"lib{count:05}.so", "int leaf;")
    root = library(folder / "lib00000.so")
    files[f"demo/_C{SUFFIX}"] = extension(folder, needs=[root], runpath="$ORIGIN/lib")
    return make_wheel(folder, files | {"demo/__init__.py": "import ctypes; ctypes.CDLL('libz.so.1')"})


def with_chain(folder, count):
    """This many modules, which all need the first of a chain of as many libraries."""
    following = library(folder / "libNEXT_.so", "int leaf;")
    template = library(folder / "libSELF_.so", needs=[following], runpath="$ORIGIN").read_bytes()
    module = extension(folder, needs=[library(folder / "lib00000.so")], runpath="$ORIGIN/../lib")
    files = {"demo/__init__.py": "", f"demo/lib/lib{count:05}.so": library(folder / f"lib{count:05}.so", "int leaf;")}
    for number in range(count):
        data = template.replace(b"SELF_", b"%05d" % number).replace(b"NEXT_", b"%05d" % (number + 1))
        files |= {f"demo/lib/lib{number:05}.so": data, f"demo/part_{number}/_C{SUFFIX}": module}
    return make_wheel(folder, files)


def for_pythons(folder, count):
    """One project's wheels, each with 2,000 data files. All have one module, under each Python's name for it."""
    files = simple_files(folder) | {f"demo/share/table_{n}.dat": f"{n}\n" for n in range(2000)}
    module = files.pop(f"demo/_C{SUFFIX}")
    wheels = []
    for python in (f"3{minor}" for minor in range(8, 8 + count)):
        own = {f"demo/_C{SUFFIX.replace(CP[2:], python)}": module}
        wheels.append(make_wheel(folder, files | own, tag=TAG.replace(CP[2:], python)))
    return wheels


def reading_files(folder, count):
    """A source tree whose build opens this many files."""
    build = Build(folder)
    write(build.source, {f"tables/{n // 100}/table_{n}.dat": f"{n}\n" for n in range(count)})
    append(build.source / "setup.py", "for table in Path('tables').rglob('*.dat'): table.read_text()\n")
    return build


def with_variants(folder, count):
    recipe = '[project]\nname = "x"\n[python]\nenv = { BUILD_PYTHON = 1 }\n'
    recipe += '[options.USE_A]\nrequires = ["BUILD_PYTHON"]\n'
    for number in range(count):
        recipe += (
            f'[variants.v{number}]\n[[overrides]]\nselect = "v{number}*"\nphase = "python"\nenv = {{ USE_A = 1 }}\n'
        )
    return write(folder, {"split-build.toml": recipe})


def versions(folder, count):
    return [make_wheel(folder, {"demo.py": ""}, version=f"1.{n}", tag="py3-none-any") for n in range(count)]
