"""CUDA fat binaries for tests that need neither a GPU nor NVIDIA's compiler. Nothing here uses the code under test."""

import random
import re
import struct

from kit import SUFFIX, extension, library

FLAGS = {"": 0, "a": 1 << 20, "f": 1 << 21}


def payload(target, seed=0, size=4096):
    """Bytes that do not compress, as real kernels do not, and that tell which image they belong to."""
    return random.Random(f"{target} {seed}").randbytes(size)


def image(target, seed=0, size=4096, kind=None):
    word, number, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", target).groups()
    kind = kind or (2 if word == "sm" else 1)
    header = struct.pack("<2HIQ12xI8xQ16x", kind, 0x101, 64, size, int(number), FLAGS[suffix] | 0x11)
    return header + payload(target, seed, size)


def container(*images, seed=0, version=1):
    """An image is a target's name, or bytes."""
    body = b"".join(image(item, seed) if isinstance(item, str) else item for item in images)
    return struct.pack("<I2HQ", 0xBA55ED50, version, 16, len(body)) + body


def embedding(folder, data, section=".nv_fatbin"):
    """C code that puts `data` in a section."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gpu-code").write_bytes(data)
    return f'__asm__(".section {section},\\"a\\"\\n.balign 8\\n.incbin \\"{folder}/gpu-code\\"\\n.text");\n'


def cuda_library(folder, data, section=".nv_fatbin"):
    return library(folder / "libcore.so.1", embedding(folder, data, section) + "int answer(void) { return 42; }")


def cuda_files(folder, data, in_bindings=b"", section=".nv_fatbin"):
    """A package whose extension links one library with `data` for its GPU code."""
    core = cuda_library(folder, data, section)
    declarations = embedding(folder, in_bindings) + "int answer(void);"
    return {
        "demo/__init__.py": "from demo._C import answer\n",
        f"demo/_C{SUFFIX}": extension(folder, declarations=declarations, needs=[core], runpath="$ORIGIN/lib"),
        "demo/lib/libcore.so.1": core,
    }
