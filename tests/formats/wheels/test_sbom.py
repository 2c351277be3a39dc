"""auditwheel's sbom of materials follows the libraries that it lists."""

import hashlib
import json

import pytest
from kit import SUFFIX, contents, extension, library, make_wheel, split

SBOM = "sboms/auditwheel.cdx.json"


def sbom_of(wheel):
    return next((json.loads(data) for name, data in contents(wheel).items() if name.endswith(SBOM)), None)


def whole_with_sbom(folder, sources):
    """It bundles one library that can move, and one that needs Python."""
    core = library(folder / "libcore-12345678.so.1")
    code = "int Py_IsInitialized(void); int glue(void) { return Py_IsInitialized(); }"
    glue = library(folder / "libglue-12345678.so.1", code)
    url = "pkg:pypi/demo@1.0?file_name=demo-1.0-old.whl"
    own = {"type": "library", "bom-ref": url, "name": "demo", "version": "1.0", "purl": url}
    marks = {name: hashlib.sha256(f"{sources}/lib{name}.so.1".encode()).hexdigest() for name in ("core", "glue")}
    entries = [{"bom-ref": f"pkg:rpm/{name}#{mark}", "name": name} for name, mark in marks.items()]
    references = [entry["bom-ref"] for entry in entries]
    dependencies = [{"ref": url, "dependsOn": references}, *({"ref": reference} for reference in references)]
    sbom = {"metadata": {"component": own}, "components": [own, *entries], "dependencies": dependencies}
    files = {
        "demo/__init__.py": "",
        f"demo/_C{SUFFIX}": extension(folder, needs=[core, glue], rpath="$ORIGIN/../demo.libs"),
        **{f"demo.libs/{path.name}": path for path in (core, glue)},
        f"demo-1.0.dist-info/{SBOM}": json.dumps(sbom),
    }
    return make_wheel(folder, files)


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
@pytest.mark.parametrize(("sources", "is_traced"), [("/usr/lib64", True), ("/opt/unknown", False)])
def test_each_wheel_lists_its_own_libraries_under_its_own_name(layout, sources, is_traced, tmp_path):
    pair = split(whole_with_sbom(tmp_path, sources), tmp_path / "out", "--relocate", layout)
    for wheel, held in zip(pair, ["core", "glue"], strict=True):
        sbom = sbom_of(wheel)
        own, *entries = sbom["components"]
        assert own == sbom["metadata"]["component"] and own["purl"].endswith(f"@1.0?file_name={wheel.name}")
        assert own["name"] == wheel.name.split("-")[0].replace("_", "-")
        assert [entry["name"] for entry in entries] == ([held] if is_traced else ["core", "glue"])
        assert [entry["ref"] for entry in sbom["dependencies"]] == [entry["bom-ref"] for entry in sbom["components"]]
        assert sbom["dependencies"][0]["dependsOn"] == [entry["bom-ref"] for entry in entries]
