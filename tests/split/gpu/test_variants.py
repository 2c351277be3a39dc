"""`--gpu-variants`, from a whole wheel to what uv and pip install for each GPU."""

import json
import os
import sys

import pytest
from cuda_kit import container, cuda_files, embedding, payload
from kit import SUFFIX, append, cli, cli_json, extension, make_wheel, run
from uv import find_uv_bin

TARGETS = ["sm_75", "sm_80", "sm_86", "compute_86", "sm_90", "sm_100", "sm_103a"]
CODE = container(*TARGETS)
FLAGS = ["--gpu-variants", *(f"--gpu-arch=sm_{gpu}" for gpu in (80, 86, 100))]
# What the variant for each GPU must keep: sm_86 is offered to Jetson's 8.7 too, and sm_100 to 10.1 and 10.3.
KEPT = {
    "8.0": ["sm_80"],
    "8.7": ["sm_86", "compute_86"],
    "8.9": ["sm_86", "compute_86"],
    "10.3": ["compute_86", "sm_100", "sm_103a"],
    "9.0": TARGETS,
    "7.5": TARGETS,
}


def whole_wheel(folder, layout="libraries", version="1.0"):
    if layout != "whole":
        return make_wheel(folder, cuda_files(folder, CODE), version=version)
    module = extension(folder, "_C", "42", embedding(folder, CODE))
    return make_wheel(folder, {"demo/__init__.py": "from demo._C import answer", f"demo/_C{SUFFIX}": module})


def targets_in(site):
    data = b"".join(path.read_bytes() for path in site.rglob("*.so*"))
    return [target for target in TARGETS if payload(target) in data]


def installed_by_uv(site, index, gpu, name="demo"):
    env = {"NV_VARIANT_PROVIDER_FORCE_SM_ARCH": gpu, "NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION": "13.0"}
    options = ["--preview-features=wheel-variants", "--no-cache", "--prerelease=allow", "--python", sys.executable]
    run(find_uv_bin(), "pip", "install", *options, "--target", site, "--default-index", index.as_uri(), name, env=env)
    return targets_in(site)


@pytest.mark.parametrize("layout", ["libraries", "bindings", "whole"])
def test_each_gpu_gets_a_wheel_with_all_its_code(layout, tmp_path):
    out, index = tmp_path / "out", tmp_path / "index/default"
    relocate = [] if layout == "whole" else ["--relocate", layout]
    cli("split", whole_wheel(tmp_path, layout), *relocate, *FLAGS, "--out", out)
    (listing,) = out.glob("*-1.0-variants.json")
    assert list(json.loads(listing.read_text())["variants"]) == ["sm80", "sm86", "sm100"]
    cli("check", *out.iterdir(), "--gpu-arch", "all")
    cli("publish", out, "--index", index.parent)
    assert next(index.rglob(listing.name)).read_bytes() == listing.read_bytes()
    assert {gpu: installed_by_uv(tmp_path / gpu, index, gpu) for gpu in KEPT} == KEPT
    options = ["--no-cache-dir", "--index-url", index.as_uri(), "--target", tmp_path / "pip"]
    run(sys.executable, "-m", "pip", "install", *options, "demo", env={"PIP_CONFIG_FILE": os.devnull})
    assert targets_in(tmp_path / "pip") == TARGETS
    for site in ("pip", "8.0"):
        assert run(sys.executable, "-c", "import demo; print(demo.answer())", cwd=tmp_path / site).stdout == "42\n"


def test_the_set_verifies_releases_and_retires_as_one(tmp_path):
    index = tmp_path / "index"
    for version in ("1.0", "2.0"):
        out = tmp_path / version
        cli("split", whole_wheel(tmp_path, version=version), "--gpu-variants", "--gpu-arch=sm_90", "--out", out)
        cli("release", out, "--out", out / "upload")
        assert len(list(out.glob("upload/*"))) == 4
        cli("publish", out / "upload", "--index", index, "--keep", "1")
    assert not list(index.rglob("*-1.0-*")) and len(list(index.rglob("*-2.0-*.whl"))) == 3
    assert json.loads((index / "default/index.json").read_text())["schema"] == 3
    assert sorted("the variant sm90" in line for line in cli_json("verify", out)["verified"]) == [False, True]


def test_an_incomplete_set_is_refused(tmp_path):
    out = tmp_path / "out"
    cli("split", whole_wheel(tmp_path), *FLAGS, "--out", out)

    def without(ending):
        return [path for path in out.glob("*.whl") if not path.name.endswith(ending) or "native" not in path.name]

    publish = ["publish", "--index", tmp_path / "index"]
    assert "offered to sm_86" in cli(*publish, *without("-sm86.whl"), status=1).stderr
    assert "offered to sm_86" in cli("check", *without("-sm86.whl"), status=1).stdout
    assert "pip would get none" in cli(*publish, *without("_64.whl"), status=1).stderr
    assert not list(tmp_path.glob("index/**/*.whl"))
    cli(*publish, *without("-sm80.whl"))


def test_what_does_not_go_with_variants(tmp_path):
    split = ["split", whole_wheel(tmp_path), "--out", tmp_path / "out"]
    assert "pypi-variant" in cli(*split, *FLAGS, "--for-pypi", "--accept=pypi-platform", status=1).stderr
    assert "Add --gpu-arch" in cli(*split, "--gpu-variants", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_nightly_publishes_one_index_whose_patched_thin_wheel_suits_every_native_wheel(tiny, tmp_path):
    append(tiny.source / "core/core.c", embedding(tmp_path, CODE))
    patch = 'file = "tiny/__init__.py"\nregex = true\nfind = "\\\\Z"\nreplace = "import {gpu_module}\\n"'
    append(tiny.recipe, f'\n[split]\ngpu-arch = ["sm_80"]\ngpu-variants = true\n[[gpu-patches]]\n{patch}\n')
    tiny("nightly", "--index", tmp_path / "index")
    (index,) = (tmp_path / "index").glob("*/")
    assert installed_by_uv(tmp_path / "8.0", index, "8.0", "tiny") == ["sm_80", "sm_86", "compute_86"]
    assert installed_by_uv(tmp_path / "9.0", index, "9.0", "tiny") == TARGETS
    code = "import tiny, _tiny_split_gpu as gpu; gpu.check_devices([(7, 5)])"
    run(sys.executable, "-Werror", "-c", code, cwd=tmp_path / "9.0")
    assert "code for every GPU" in run(sys.executable, "-c", code, cwd=tmp_path / "8.0", status=1).stderr
