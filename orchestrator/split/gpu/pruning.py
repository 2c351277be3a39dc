"""Pruning a wheel's CUDA code to one GPU architecture, and marking the wheel as pruned."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator.audit.check.judging import judge
from orchestrator.base.errors import BuildError, InputError
from orchestrator.base.files import new_folder
from orchestrator.base.findings import Finding
from orchestrator.base.findings.gpu import GPU_ARCH_PARTIAL
from orchestrator.formats.archive.writer import precompress
from orchestrator.formats.binaries.gpu_targets import (
    EVERY_GPU,
    GpuTarget,
    chosen_for,
    chosen_for_any,
    gpu_name,
    gpu_names,
)
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.metadata import encode_digest
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.variants import as_variant
from orchestrator.recipe.model import Recipe
from orchestrator.split.gpu.code import (
    CudaLibrary,
    GpuReport,
    architectures_in,
    check_gpu_code,
    cuda_libraries,
    requested_gpus,
    require_cuda_on_linux,
    served_gpus,
    slow_code,
    summary,
    unreadable_code,
)
from orchestrator.split.gpu.fatbin import Container, read_containers, write_pruned
from orchestrator.split.repair.generated.template import generate
from orchestrator.split.repair.patches import apply_patches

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


# Which GPU architectures a set of wheels is pruned for, and which requests are refused.

_HOW_TO_ACCEPT = f"With --accept {GPU_ARCH_PARTIAL.code} you get a wheel that lacks no more than the whole one does."


@dataclass(frozen=True)
class GpuChoice:
    gpus: list[int]
    findings: list[Finding]


def libraries_to_prune(wheels: Sequence[Wheel], scratch: Path) -> list[CudaLibrary]:
    """Read the wheels' CUDA code. Raise InputError if it is damaged, or of a kind that we cannot prune."""
    for wheel in wheels:
        require_cuda_on_linux(wheel)
    libraries = [library for wheel in wheels for library in cuda_libraries(wheel, scratch)]
    for library in libraries:
        if library.damage:
            message = f"{library.wheel.name}: {library.path} is damaged: {library.damage}."
            raise InputError(message, "Download or build the wheel again.")
    return libraries


def choose_gpus(project: str, libraries: Sequence[CudaLibrary], recipe: Recipe) -> GpuChoice:
    """Settle `split.gpu-arch` for these libraries. Raise InputError if they cannot serve a GPU that it names."""
    requests = recipe.split.gpu_arch
    named = requested_gpus([word for word in requests if word != EVERY_GPU], libraries)
    if not any(library.choices for library in libraries):
        what = "no CUDA code that split-build understands" if libraries else "no CUDA code"
        raise InputError(f"{project} has {what}, so there is nothing to prune.", "Leave out --gpu-arch.")
    gpus = []
    findings = [judge(finding, recipe.accepted) for library in libraries for finding in unreadable_code(library)]
    for gpu in requested_gpus(requests, libraries):
        if all(library.lacking(gpu) == library.choices.total() for library in libraries):
            raise _refusal(project, gpu, libraries, "it has no code that such a GPU runs", "Give one of those.")
        gaps = [judge(finding, recipe.accepted) for finding in _gaps(libraries, gpu)]
        is_served = all(gap.severity == "note" for gap in gaps)
        if is_served:
            gpus.append(gpu)
            findings += slow_code(libraries, gpu)
        elif gpu in named:
            why = "; ".join(library.shortfall(gpu) for library in libraries if library.lacking(gpu))
            raise _refusal(project, gpu, libraries, why, _HOW_TO_ACCEPT)
        findings += gaps
    if not gpus:
        raise InputError(f"{project} has no architecture for which all of its CUDA code was compiled.", _HOW_TO_ACCEPT)
    return GpuChoice(gpus, findings)


def _gaps(libraries: Sequence[CudaLibrary], gpu: int) -> list[Finding]:
    hint = f"Unless this is accepted, there is no {gpu_name(gpu)} wheel. {_HOW_TO_ACCEPT}"
    return [
        GPU_ARCH_PARTIAL.finding(f"{library.shortfall(gpu)}.", hint, wheel=library.wheel.label, file=library.path)
        for library in libraries
        if library.lacking(gpu)
    ]


def _refusal(project: str, gpu: int, libraries: Sequence[CudaLibrary], why: str, hint: str) -> InputError:
    served = gpu_names(served_gpus(libraries))
    return InputError(f"{project} cannot serve {gpu_name(gpu)}: {why}. It can serve: {served}.", hint)


def preview_gpu_code(wheels: Sequence[Wheel], recipe: Recipe, scratch: Path) -> GpuReport:
    """Return the sizes for `--dry-run`. Raise InputError where the real run would."""
    if not recipe.split.gpu_arch:
        return check_gpu_code(wheels, (), recipe.accepted, scratch)
    libraries = libraries_to_prune(wheels, scratch)
    choice = choose_gpus(wheels[0].name, libraries, recipe)
    return GpuReport([summary(library, choice.gpus) for library in libraries], choice.findings)
