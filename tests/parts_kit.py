"""Wheels whose libraries are large enough to divide."""

import random

from cutting_kit import cut
from kit import SUFFIX, extension, library, make_wheel

ANSWER = "import demo; print(demo.answer())"
LIMIT = 150_000
"""It holds one library of 100 kB, or two of 50."""
SIZE_RULE = f"max-size = {LIMIT}\n"


def ballast(kilobytes, seed):
    """C for data that does not compress."""
    data = random.Random(seed).randbytes(kilobytes * 1000)
    return f'const char ballast_{seed}[] = "' + "".join(f"\\{byte:o}" for byte in data) + '";\n'


def heavy(folder, name, kilobytes, expression, needs=(), make=library, **options):
    """A library with one function, which has its name."""
    search = options or {"runpath": "$ORIGIN"}
    code = f"{ballast(kilobytes, name)}int {name}(void) {{ return {expression}; }}"
    return make(folder / f"lib{name}.so", code, needs=needs, **search)


def chain(folder, sizes=(100, 100, 100), start=40, kind="runpath"):
    """Libraries of these kilobytes, each of which needs the one before, and bindings for the last."""
    libraries = []
    for number, size in enumerate(sizes):
        expression = f"step{number - 1}() + 1" if number else str(start)
        libraries.append(heavy(folder, f"step{number}", size, expression, libraries[-1:], **{kind: "$ORIGIN"}))
    module = extension(folder, "_C", f"step{len(sizes) - 1}()", "", needs=libraries[-1:], **{kind: "$ORIGIN/lib"})
    files = {f"demo/lib/{path.name}": path for path in libraries}
    return files | {"demo/__init__.py": "from demo._C import answer\n", f"demo/_C{SUFFIX}": module}


def with_radios(folder):
    """`_am` and `_fm` have a library each, and share a third. All need the one of `_C`."""
    files = chain(folder, [1])
    aerial = heavy(folder, "aerial", 50, "step0() + 1", [files["demo/lib/libstep0.so"]])
    files["demo/lib/libaerial.so"] = aerial
    for number, name in enumerate(("am", "fm"), 1):
        files[f"demo/lib/lib{name}.so"] = own = heavy(folder, name, 100, f"aerial() + {number}", [aerial])
        files[f"demo/_{name}{SUFFIX}"] = extension(
            folder, f"_{name}", f"{name}()", "", needs=[own], runpath="$ORIGIN/lib"
        )
    return files


def optional(**modules):
    return "".join(f'[[split.optional]]\nextra = "{extra}"\nmodules = ["{name}"]\n' for extra, name in modules.items())


def divided(folder, files, rules=SIZE_RULE, out="parts", **options):
    return cut(make_wheel(folder, files, **options), folder / out, "libraries", rules)


def names_of(wheels):
    return sorted(path.name.partition("-")[0] for path in wheels)
