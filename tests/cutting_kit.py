"""Comparing a pair with the wheel that it was cut from, and wheels that exist only as link graphs."""

import os
import sys
import zipfile

from kit import run
from packaging.tags import parse_tag

import orchestrator
from orchestrator.formats.binaries.model import Binary, Import, Need
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel, by_path

LAYOUTS = ["libraries", "bindings"]
READS_DATA = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
static int from_file(void) {
  Dl_info me; char path[4096]; int value = -1;
  dladdr(from_file, &me);
  strcpy(strrchr(strcpy(path, me.dli_fname), '/'), "WAY");
  FILE *file = fopen(path, "r");
  if (file) fscanf(file, "%d", &value);
  return value;
}
int answer(void) { return from_file(); }"""


def cut(wheels, out, layout, rules=""):
    """In this process, because most of a small split's time is start-up. The native wheel comes first."""
    recipe = out.with_name(f"{out.name}.toml")
    recipe.write_text(f'[project]\nname = "demo"\n[split]\nrelocate = "{layout}"\n{rules}')
    return orchestrator.split_wheels(wheels if isinstance(wheels, list) else [wheels], out, recipe=recipe)


def unpack(prefix, *wheels):
    """As an installer would, for wheels that have no .data folder."""
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for entry in archive.infolist():
                os.chmod(archive.extract(entry, prefix), entry.external_attr >> 16 & 0o777)
    return prefix


def output(code, *prefixes, **options):
    paths = "".join(f"site.addsitedir({str(prefix)!r}); " for prefix in prefixes)
    done = run(sys.executable, "-IS", "-c", f"import site; {paths}\n{code}", **options)
    return (done.stderr if done.returncode else done.stdout).strip()


def behaves_as_whole(whole, code, layout, beside=()):
    """Return the pair, after checking that `code` prints the same with it, in one prefix and in two."""
    folder = whole.parent
    expected = output(code, unpack(folder / "whole", whole, *beside))
    pair = cut(whole, folder / "pair", layout)
    assert output(code, unpack(folder / "together", *pair, *beside)) == expected
    named, other = sorted(pair, key=lambda path: not path.name.startswith("demo-"))
    prefixes = [unpack(folder / "first", named, *beside), unpack(folder / "second", other)]
    assert output(code, *prefixes) == expected
    if layout == "bindings":
        assert output(code, *reversed(prefixes)) == expected
    return pair


def binary(*needs, uses=(), has=(), **facts):
    imports = tuple(map(Import, uses))
    facts = {"format": "elf", "arch": "x86_64", "search": ("$ORIGIN",), **facts}
    return Binary(needs=tuple(map(Need, needs)), imports=imports, read_exports=lambda: has, **facts)


def module(*needs, **facts):
    return binary(*needs, extension=True, **facts)


def described_wheel(files, tag="cp311-cp311-linux_x86_64"):
    """A value of `files` is text, bytes or a Binary. A binary's bytes are just its path."""
    members = []
    for path, content in files.items():
        is_binary = isinstance(content, Binary)
        file = WheelFile.of(path, f"bytes of {path}_" if is_binary else content)
        members.append(file._replace(binary=content) if is_binary else file)
    return Wheel(metadata=Metadata((("Name", "demo"), ("Version", "1.0"))), tags=parse_tag(tag), files=by_path(members))
