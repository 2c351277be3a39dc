"""The reader and the pruner of CUDA containers, and the driver's rules."""

import random
import re
import shutil
import struct
import sysconfig
from pathlib import Path

import fuzzing
import pytest
from cuda_kit import container, cuda_library, image
from kit import run

from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.gpu_targets import GpuTarget, chosen_for, parse_gpu
from orchestrator.formats.binaries.model import DamagedBinaryError
from orchestrator.split.gpu.code import CudaLibrary
from orchestrator.split.gpu.fatbin import read_containers, write_pruned

TARGETS = (
    "sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_100a sm_100f sm_103 compute_80 compute_90a compute_100f".split()
)
ROOM = 1 << 16


def target(name):
    word, number, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name).groups()
    return GpuTarget(int(number), suffix, word == "compute")


@pytest.fixture(scope="module")
def holding(tmp_path_factory):
    """Makes a library with the given bytes in its CUDA section, without compiling each time."""
    folder = tmp_path_factory.mktemp("template")
    marker = b"\xab" * ROOM
    template = cuda_library(folder, marker).read_bytes()

    def make(data):
        (folder / "library").write_bytes(template.replace(marker, data.ljust(ROOM, b"\0")))
        return folder / "library"

    return make


def random_code(rng):
    """The targets of each container, and the bytes of them all."""
    lists = [rng.sample(TARGETS, rng.randint(1, 6)) for _ in range(rng.randint(1, 6))]
    data = b""
    for names in lists:
        data += container(*(image(name, rng.random(), 8 * rng.randint(0, 60)) for name in names))
        data += bytes(8 * rng.randint(0, 3))
    return lists, data


@pytest.mark.quick
@pytest.mark.parametrize(
    "gpu, offered, chosen",
    [
        (89, "sm_80 sm_86 sm_90", "sm_86"),
        (89, "sm_86 sm_89 compute_89", "sm_89"),
        (89, "sm_80 sm_87", "sm_80"),
        (87, "sm_80 sm_86 compute_80", "compute_80"),
        (87, "sm_86 sm_87 compute_87", "sm_87"),
        (101, "sm_100 sm_100f compute_100f", ""),
        (86, "sm_75 sm_89", ""),
        (86, "sm_80 compute_86", "sm_80"),
        (90, "sm_80 sm_90 sm_90a", "sm_90 sm_90a"),
        (90, "sm_80 compute_75 compute_80 compute_100", "compute_80"),
        (100, "sm_90a compute_90a", ""),
        (103, "sm_100 sm_100a", "sm_100"),
        (103, "sm_100a sm_100f", "sm_100f"),
        (103, "compute_100f", "compute_100f"),
        (100, "sm_103f", ""),
        (120, "sm_100f compute_100f", ""),
    ],
)
def test_what_the_driver_chooses_from(gpu, offered, chosen):
    assert {str(item) for item in chosen_for(gpu, map(target, offered.split()))} == set(chosen.split())


@pytest.mark.quick
def test_names_of_gpus():
    assert [parse_gpu(text) for text in ("sm_90", "8.6", "120", "12.1", "SM90")] == [90, 86, 120, 121, 90]
    for text, cause in {"gfx942": "ROCm", "sm_90a": "not a GPU", "hopper": "no GPU", "../90": "no GPU"}.items():
        with pytest.raises(InputError, match=cause):
            parse_gpu(text)


@pytest.mark.quick
@pytest.mark.parametrize("seed", range(25))
def test_pruning_keeps_the_chosen_images_and_changes_nothing_outside_the_containers(holding, tmp_path, seed):
    rng = random.Random(seed)
    lists, data = random_code(rng)
    path, pruned, again = holding(data), tmp_path / "pruned", tmp_path / "again"
    before = read_containers(path)
    assert [[str(item.target) for item in found.images] for found in before] == lists

    gpu = rng.choice([75, 86, 89, 90, 100, 103, 120])
    write_pruned(path, before, [gpu], pruned)
    original = path.read_bytes()
    expected = bytearray(original)
    for found in before:
        kept = [original[item.offset : item.offset + item.size] for item in found.kept_for(gpu)]
        expected[found.offset : found.offset + found.size] = container(*kept).ljust(found.size, b"\0")
    assert pruned.read_bytes() == expected

    after = read_containers(pruned)
    assert [chosen_for(gpu, found.targets) for found in after] == [chosen_for(gpu, found.targets) for found in before]
    write_pruned(pruned, after, [gpu], again)
    assert again.read_bytes() == expected


@pytest.mark.quick
def test_any_damage_is_read_or_refused(holding, tmp_path):
    rng = random.Random(0)
    outcomes = set()
    for _ in range(300):
        data = bytearray(random_code(rng)[1])
        data[rng.randrange(min(len(data), 100))] = rng.randrange(256)
        outcomes.add(fuzzing.read_anything(holding(bytes(data)).read_bytes(), tmp_path))
    assert outcomes == {True, False}


@pytest.mark.quick
@pytest.mark.parametrize(
    "data",
    [
        b"nonsense" * 4,
        container("sm_90")[:8] + struct.pack("<Q", 1 << 40),
        container(image("sm_90")[:-8]),
        container(image("sm_90"), b"12345678"),
        container(bytes(64)),
    ],
    ids=["no magic", "long container", "long image", "short image", "empty image"],
)
def test_sizes_that_do_not_add_up(holding, data):
    with pytest.raises(DamagedBinaryError):
        read_containers(holding(data))


@pytest.mark.quick
@pytest.mark.parametrize(
    "odd", [container("sm_80", "sm_90", version=2), container("sm_80", image("sm_90", kind=8))], ids=["version", "kind"]
)
def test_a_container_that_is_not_understood_stays_whole(holding, tmp_path, odd):
    path = holding(odd + container("sm_80", "sm_90", seed=1))
    first, second = read_containers(path)
    assert first.oddity and not second.oddity
    write_pruned(path, [first, second], [90], tmp_path / "pruned")
    assert odd + container("sm_90", seed=1) in (tmp_path / "pruned").read_bytes()


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]], ids=["whole program", "separate compilation"])
def test_against_nvidias_compiler_and_cuobjdump(tmp_path, flags):
    installed = Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/cuobjdump")
    cuobjdump = next(installed, None) or shutil.which("cuobjdump")
    if not cuobjdump or not shutil.which("nvcc"):
        pytest.skip("needs nvcc and cuobjdump")
    (tmp_path / "k.cu").write_text("__global__ void one(int *p) { *p = 1; }")
    targets = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"]
    whole, pruned = tmp_path / "whole.so", tmp_path / "pruned.so"
    run("nvcc", "-shared", "-Xcompiler=-fPIC", *flags, *targets, tmp_path / "k.cu", "-o", whole)
    for gpu, left in {86: {"sm_80.cubin"}, 90: {"sm_90a.cubin"}, 120: {"sm_80.ptx"}}.items():
        write_pruned(whole, read_containers(whole), [gpu], pruned)
        listing = run(cuobjdump, "--list-elf", "--list-ptx", "--all-fatbin", pruned).stdout
        # Linked code that the driver will have to link anew keeps one image.
        spare = {"sm_80.cubin"} if flags and gpu == 120 else set()
        assert set(re.findall(r"sm_\w+\.\w+", listing)) == left | spare
    library = CudaLibrary(None, "whole.so", whole, read_containers(whole))
    assert [library.lacking(gpu) for gpu in (75, 86, 90, 120)] == [1, 0, 0, 0]
