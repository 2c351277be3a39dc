"""`--gpu-arch`, through the command line."""

import json

import pytest
from cuda_kit import container, cuda_files, embedding, image, payload
from kit import SUFFIX, Venv, append, cli, cli_json, contents, extension, library, make_wheel, pair_in, split

CODE = container("sm_80", "sm_86", "sm_90", "sm_90a") + container("sm_80", "sm_89", "sm_90", seed=1)
EVERY_IMAGE = [("sm_80", 0), ("sm_86", 0), ("sm_90", 0), ("sm_90a", 0), ("sm_80", 1), ("sm_89", 1), ("sm_90", 1)]


def images_in(wheel):
    data = b"".join(contents(wheel).values())
    return [(target, seed) for target, seed in EVERY_IMAGE if payload(target, seed) in data]


def manifest_of(wheel):
    return json.loads(next(data for name, data in contents(wheel).items() if name.endswith("split-build.json")))


def codes_in(report):
    return {finding["code"] for finding in report["findings"]}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    return make_wheel(folder, cuda_files(folder, CODE))


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
def test_a_folder_for_each_architecture(tmp_path, whole, layout):
    plain_native, plain_thin = split(whole, tmp_path / "plain", "--relocate", layout)
    out = tmp_path / "out"
    report = cli_json("split", whole, "--relocate", layout, "--gpu-arch", "all", "--out", out)
    assert sorted(path.name for path in out.iterdir()) == ["sm_80", "sm_86", "sm_89", "sm_90"]
    assert {wheel["gpu_arch"] for wheel in report["wheels"]} == {"sm_80", "sm_86", "sm_89", "sm_90"}
    for folder in out.iterdir():
        native, thin = pair_in(folder)
        assert thin.read_bytes() == plain_thin.read_bytes()
        assert native.name == plain_native.name.replace("-py3", f"-1{folder.name.replace('_', '')}-py3")
        assert manifest_of(native) == manifest_of(plain_native) | {"gpu-archs": [folder.name]}
    assert images_in(pair_in(out / "sm_89")[0]) == [("sm_86", 0), ("sm_89", 1)]
    assert images_in(pair_in(out / "sm_90")[0]) == [("sm_90", 0), ("sm_90a", 0), ("sm_90", 1)]

    installed = Venv(tmp_path / "venv").install(*pair_in(out / "sm_86"))
    code = "import demo, sys; print(demo.answer(), '_demo_split_gpu' in sys.modules)"
    assert installed.output(code) == "42 False"
    check = "import _demo_split_gpu as gpu, warnings; warnings.simplefilter('error'); gpu.check_devices([{}])".format
    assert installed.output(check((8, 6))) == ""
    assert "RuntimeWarning: This" in installed.output(check((8, 9)), status=1)
    assert "Install the sm_90 wheel" in installed.output(check((9, 0)), status=1)
    assert "No wheel of this build" in installed.output(check((7, 5)), status=1)


def test_check_lists_architectures_and_fails_for_an_absent_one(tmp_path, whole):
    assert "sm_80 sm_86 sm_89 sm_90 sm_90a" in cli("check", whole, "--gpu-arch", "sm_89").stdout
    cli("split", whole, "--gpu-arch", "9.0", "--verify", "--out", tmp_path)
    report = cli_json("check", *pair_in(tmp_path / "sm_90"), "--gpu-arch", "sm_80", status=1)
    assert "gpu-code-missing" in codes_in(report)
    assert list(report["gpu_code"][0]["bytes_by_target"]) == ["sm_90", "sm_90a"]


def test_a_dry_run_gives_the_bytes(tmp_path, whole):
    (code,) = cli_json("split", whole, "--dry-run", "--gpu-arch", "sm_90", "--out", tmp_path / "out")["gpu_code"]
    size = len(image("sm_90"))
    assert code["bytes_by_target"]["sm_80"] == 2 * size and code["bytes_kept"] == {"sm_90": 3 * size}
    assert "sm_90a" in cli("split", whole, "--dry-run").stdout
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "data, section, cause",
    [
        (container("sm_80", "sm_100"), ".nv_fatbin", "It can serve: sm_80, sm_100."),
        (container("sm_80", "sm_90") + container("sm_80"), ".nv_fatbin", "1 of the 2 CUDA containers"),
        (container("sm_90")[:-8], ".nv_fatbin", "libcore.so.1 is damaged"),
        (b"__CLANG_OFFLOAD_BUNDLE__", ".hip_fatbin", "ROCm"),
        (b"", ".nv_fatbin", "no CUDA code"),
    ],
    ids=["absent", "partly absent", "damaged", "ROCm", "no code"],
)
def test_refusals_write_nothing(tmp_path, data, section, cause):
    wheel = make_wheel(tmp_path, cuda_files(tmp_path, data, section=section))
    assert cause in cli("split", wheel, "--gpu-arch", "sm_90", "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_what_is_left_whole_or_passed_over_is_reported(tmp_path):
    odd = container("sm_80", "sm_90", seed=2, version=2)
    in_bindings = container("sm_80", "sm_90", seed=3)
    wheel = make_wheel(tmp_path, cuda_files(tmp_path, CODE + odd + container("sm_90a", seed=4), in_bindings))
    report = cli_json("split", wheel, "--gpu-arch", "all", "--out", tmp_path / "out")
    assert {"gpu-code-unknown", "gpu-code-in-thin", "gpu-arch-partial"} <= codes_in(report)
    (folder,) = (tmp_path / "out").iterdir()
    native, thin = pair_in(folder)
    assert odd in b"".join(contents(native).values()) and in_bindings in contents(thin)[f"demo/_C{SUFFIX}"]

    cli("split", wheel, "--gpu-arch", "sm_80", "--accept", "gpu-arch-partial", "--out", tmp_path / "accepted")
    assert images_in(pair_in(tmp_path / "accepted/sm_80")[0]) == [("sm_80", 0), ("sm_80", 1)]


def test_a_wheel_with_nothing_to_split_is_pruned_as_one_wheel(tmp_path):
    module = extension(tmp_path, "_C", "42", embedding(tmp_path, CODE))
    wheel = make_wheel(tmp_path, {"demo/__init__.py": "from demo._C import answer", f"demo/_C{SUFFIX}": module})
    cli("split", wheel, "--gpu-arch", "sm_80", "--verify", "--out", tmp_path / "out")
    (pruned,) = (tmp_path / "out/sm_80").iterdir()
    assert pruned.name == wheel.name.replace("-1.0-", "-1.0-1sm80-")
    assert images_in(pruned) == [("sm_80", 0), ("sm_80", 1)]


def test_a_build_prunes_as_its_recipe_says_also_when_all_is_cached(tiny, tmp_path):
    append(tiny.source / "core/core.c", embedding(tmp_path, CODE))
    patch = 'file = "tiny/words.py"\nregex = true\nfind = "\\\\A"\nreplace = "import {gpu_module}\\n"'
    append(tiny.recipe, f'\n[split]\ngpu-arch = ["sm_80", "sm_90"]\n[[gpu-patches]]\n{patch}\n')
    tiny("all")
    first = {path: path.read_bytes() for path in tiny.out.rglob("*.whl")}
    native, thin = pair_in(tiny.out / "sm_80")
    assert len(first) == 4 and images_in(native) == [("sm_80", 0), ("sm_80", 1)]
    assert b"import _tiny_split_gpu" in contents(thin)["tiny/words.py"]
    assert thin.read_bytes() == pair_in(tiny.out / "sm_90")[1].read_bytes()

    for path in first:
        path.unlink()
    assert set(tiny.origins("all")) == {"cached"}
    assert {path: path.read_bytes() for path in tiny.out.rglob("*.whl")} == first


def test_windows_is_refused_by_name(tmp_path):
    wheel = make_wheel(tmp_path, {"demo/__init__.py": ""}, tag="cp311-cp311-win_amd64")
    for command in ("split", "check"):
        assert "Windows DLLs" in cli(command, wheel, "--gpu-arch", "sm_90", "--out", tmp_path / "out", status=2).stderr


def test_so_is_one_whose_cuda_library_has_to_stay(tmp_path):
    files = cuda_files(tmp_path, CODE)
    files["demo/lib/libunlinked.so"] = library(
        tmp_path / "libunlinked.so", embedding(tmp_path / "other", CODE), needs=[files["demo/lib/libcore.so.1"]]
    )
    files["demo/lib/libcore.so.1"] = library(tmp_path / "plain/libcore.so.1")
    cli("split", make_wheel(tmp_path, files), "--gpu-arch", "sm_80", "--out", tmp_path / "out")
    (pruned,) = (tmp_path / "out/sm_80").iterdir()
    assert images_in(pruned) == [("sm_80", 0), ("sm_80", 1)]


def test_cuda_code_that_would_all_stay_behind_is_pruned_in_one_wheel(tmp_path):
    """As in XGBoost, whose Python code opens its library by path, while a small bundled one could move."""
    helper = library(tmp_path / "libhelper-12345678.so")
    code = embedding(tmp_path, CODE) + "int answer(void); int twice(void) { return 2 * answer(); }"
    files = {
        "demo/__init__.py": "import ctypes, os\nctypes.CDLL(os.path.join(__path__[0], 'lib', 'libcore.so'))",
        "demo/lib/libcore.so": library(tmp_path / "libcore.so", code, needs=[helper], rpath="$ORIGIN/../../demo.libs"),
        f"demo.libs/{helper.name}": helper,
    }
    cli("split", make_wheel(tmp_path, files), "--gpu-arch", "sm_80", "--out", tmp_path / "out")
    images = [found for wheel in (tmp_path / "out/sm_80").iterdir() for found in images_in(wheel)]
    assert images == [("sm_80", 0), ("sm_80", 1)]
