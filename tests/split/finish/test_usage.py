"""Bindings must use their native wheel."""

import pytest
from kit import SUFFIX, extension, library, make_wheel

from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.split.finish.examining import unused_native

pytestmark = pytest.mark.quick
OWN_COPY = "int answer(void) { return 1; }"
THROUGH_CTYPES = "import ctypes\ndef core(): return ctypes.CDLL('libcore.so.1')"


@pytest.mark.parametrize(
    "declarations, links, python, is_used",
    [
        ("int answer(void);", ["libcore.so.1"], "", True),
        (OWN_COPY, [], "", False),
        (OWN_COPY, ["libcore.so.1"], "# about libcore", False),
        ("int bundled(void);\nint answer(void) { return bundled(); }", ["libomp-12345678.so"], "", False),
        (OWN_COPY, [], THROUGH_CTYPES, True),
    ],
    ids=["linked", "compiled in", "compiled in and linked", "only a bundled library", "ctypes"],
)
def test_what_counts_as_use(tmp_path, declarations, links, python, is_used):
    libraries = [library(tmp_path / "libcore.so.1"), library(tmp_path / "libomp-12345678.so", "int bundled() {}")]
    files = {f"demo_native/{path.name}": path for path in libraries}
    names = {"project": "demo", "native_name": "demo-native", "package": "demo_native"}
    manifest = Manifest(role="native", build_id="0", renamed={"libomp.so": "libomp-12345678.so"}, **names)
    native = read_wheel(make_wheel(tmp_path, files, name="demo_native"), tmp_path).with_manifest(manifest)
    bindings = extension(tmp_path, declarations=declarations, needs=[tmp_path / name for name in links])
    files = {f"demo/_C{SUFFIX}": bindings, "demo/__init__.py": python, "_demo_split_preload.py": THROUGH_CTYPES}
    thin = read_wheel(make_wheel(tmp_path, files), tmp_path)
    assert [finding.code for finding in unused_native(thin, native)] == ([] if is_used else ["unused-native"])
