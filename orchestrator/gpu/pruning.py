"""Pruning a wheel's CUDA code to one GPU architecture, and marking the wheel as pruned."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.archive.precompress import precompress
from orchestrator.errors import BuildError
from orchestrator.gpu.code import CudaLibrary, architectures_in
from orchestrator.gpu.fatbin import Container, read_containers, write_pruned
from orchestrator.gpu.targets import GpuTarget, chosen_for, chosen_for_any, gpu_name
from orchestrator.recipe.model import Recipe
from orchestrator.repair.generated.template import generate
from orchestrator.repair.patches import apply_patches
from orchestrator.system.files import new_folder
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.manifest import IDENTITY_FILE
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import identifier
from orchestrator.wheels.pins import is_pinned
from orchestrator.wheels.record import encode_digest
from orchestrator.wheels.variants import as_variant

_FIRST_GPU = 30
_GENERATIONS_AHEAD = 5
"""PTX runs on GPUs that do not exist yet, and the generated lists must end somewhere."""

Choices = set[frozenset[GpuTarget]]
"""The different sets of targets that a wheel's containers offer."""


class Pruning(NamedTuple):
    """One pruned wheel that is wanted."""

    gpus: Sequence[int]
    """Whose code stays. The wheel is named after the first."""
    is_variant: bool = False
    """The installer is to choose it, and not the user."""

    @property
    def gpu(self) -> int:
        return self.gpus[0]


def pruned_wheel(wheel: Wheel, libraries: Sequence[CudaLibrary], pruning: Pruning, scratch: Path) -> Wheel:
    """Return `wheel` with only the wanted code in `libraries`, which are its own.

    Its name, version and build id stay, so that the same thin wheels go with it.
    """
    files = [
        _pruned_file(library, pruning.gpus, scratch) for library in libraries if _loses_code(library, pruning.gpus)
    ]
    pruned = wheel.adding([*files, _gpu_module_file(wheel, libraries, pruning), *_marked_package(wheel, pruning.gpu)])
    if wheel.manifest:
        pruned = pruned.with_manifest(wheel.manifest.updated(gpu_archs=[gpu_name(pruning.gpu)]))
    if pruning.is_variant:
        return as_variant(pruned, pruning.gpus)
    # A build tag starts with a digit.
    earlier_tag = re.sub(r"sm\d+$", "", wheel.build)
    return pruned.with_build_tag(f"{earlier_tag or 1}sm{pruning.gpu}")


def unpruned_beside_variants(wheel: Wheel, libraries: Sequence[CudaLibrary], recipe: Recipe) -> Wheel:
    """Return the wheel for all other machines. Thin wheels that were patched for the variants go with it too."""
    if not is_pinned(wheel) or not recipe.gpu_patches:
        return wheel
    every_gpu = list(_every_gpu(libraries))
    targets = {target for library in libraries for targets in library.choices for target in targets}
    module = generate(
        f"{gpu_module(wheel)}.py",
        "gpu",
        NAME=wheel.name,
        VERSION=wheel.version,
        GPU_ARCHS=list(map(gpu_name, sorted(architectures_in(libraries)))),
        TARGETS=list(map(str, sorted(targets))),
        COMPLETE_ON=every_gpu,
        RUNS_ON=every_gpu,
        FOLDER_FOR={},
        IS_VARIANT=False,
    )
    return wheel.adding([module])


def with_gpu_patches(wheel: Wheel, recipe: Recipe) -> Wheel:
    """Apply the recipe's `gpu-patches`, if this is the wheel that holds the project's Python code."""
    if is_pinned(wheel) or not recipe.gpu_patches:
        return wheel
    return apply_patches(wheel, recipe.gpu_patches, {"gpu_module": gpu_module(wheel)})


def gpu_module(wheel: Wheel) -> str:
    """Name the module that tells which GPUs are served. It is top-level, so that no other import comes with it."""
    project = wheel.manifest.project if wheel.manifest else wheel.name
    return f"_{identifier(project)}_split_gpu"


def _loses_code(library: CudaLibrary, gpus: Sequence[int]) -> bool:
    return any(len(item.kept_for(*gpus)) < len(item.images) for item in library.containers)


def _pruned_file(library: CudaLibrary, gpus: Sequence[int], scratch: Path) -> WheelFile:
    pruned = new_folder(scratch) / "library"
    write_pruned(library.unpacked, library.containers, gpus, pruned)
    containers = read_containers(pruned)
    _confirm(library, containers, gpus)
    images = [image for container in containers for image in container.images]
    spared = [range(image.offset, image.offset + image.size) for image in images if image.is_zstd]
    entry, sha256 = precompress(pruned, spared, pruned.with_name("compressed"))
    pruned.unlink()
    original = library.wheel.files[library.path]
    return WheelFile(library.path, entry, entry.size, encode_digest("sha256", sha256), original.mode, original.binary)


def _confirm(library: CudaLibrary, after: Sequence[Container], gpus: Sequence[int]) -> None:
    """Nothing that we can run without a GPU would notice a fault here, so read the result again."""
    wanted = {
        item.offset: [(image.target, image.size) for image in item.kept_for(*gpus)] for item in library.containers
    }
    found = {item.offset: [(image.target, image.size) for image in item.images] for item in after}
    if found != wanted:
        raise BuildError(f"Pruning {library.path} for {gpu_name(gpus[0])} went wrong.", "Please report this.")


def _every_gpu(libraries: Sequence[CudaLibrary], *more: int) -> range:
    newest = max([_FIRST_GPU, *more, *architectures_in(libraries)])
    return range(_FIRST_GPU, newest + 10 * _GENERATIONS_AHEAD)


def _gpu_module_file(wheel: Wheel, libraries: Sequence[CudaLibrary], pruning: Pruning) -> WheelFile:
    choices = {targets for library in libraries for targets in library.choices}
    kept = {chosen_for_any(pruning.gpus, targets) for targets in choices} - {frozenset()}
    every_gpu = _every_gpu(libraries, pruning.gpu)
    runs_on = [gpu for gpu in every_gpu if all(chosen_for(gpu, targets) for targets in kept)]
    complete_on = [gpu for gpu in runs_on if any(_get_the_same_code(gpu, own, choices) for own in pruning.gpus)]
    return generate(
        f"{gpu_module(wheel)}.py",
        "gpu",
        NAME=wheel.name,
        VERSION=wheel.version,
        GPU_ARCHS=[gpu_name(pruning.gpu)],
        TARGETS=[str(target) for target in sorted(set().union(*kept))],
        COMPLETE_ON=complete_on,
        RUNS_ON=runs_on,
        FOLDER_FOR=_folders(every_gpu, architectures_in(libraries), choices),
        IS_VARIANT=pruning.is_variant,
    )


def _get_the_same_code(one: int, other: int, choices: Choices) -> bool:
    return all(chosen_for(one, targets) == chosen_for(other, targets) for targets in choices)


def _folders(gpus: Sequence[int], architectures: set[int], choices: Choices) -> dict[int, str]:
    """Map each GPU that the whole wheel serves to the folder that has its code. sm_89 may be served by sm_86."""
    folders = {gpu: gpu_name(gpu) for gpu in sorted(architectures)}
    for gpu in gpus:
        if gpu not in folders and all(chosen_for(gpu, targets) for targets in choices):
            alike = [other for other in architectures if _get_the_same_code(gpu, other, choices)]
            folders[gpu] = gpu_name(max(alike, default=gpu))
    return folders


def _marked_package(wheel: Wheel, gpu: int) -> list[WheelFile]:
    """Where the native wheel has an import package of its own, that says so too."""
    if not wheel.manifest or not is_pinned(wheel):
        return []
    line = f"\nGPU_ARCHS = {[gpu_name(gpu)]!a}  # added by split-build\n".encode()
    paths = [f"{wheel.manifest.package}/{name}" for name in ("__init__.py", IDENTITY_FILE)]
    return [wheel.files[path].rewritten(wheel.files[path].read() + line) for path in paths if path in wheel.files]
