"""The transform for `--gpu-arch`: one shipment becomes one for each GPU architecture."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.check.judging import judge
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.gpu import GPU_CODE_IN_THIN
from orchestrator.finish.shipment import Built, Shipment, Transformed
from orchestrator.gpu.architectures import choose_gpus, libraries_to_prune
from orchestrator.gpu.code import CudaLibrary
from orchestrator.gpu.pruning import pruned_wheel, with_gpu_patches
from orchestrator.gpu.targets import gpu_name
from orchestrator.system.files import move_whole, new_folder, remove, sha256_of
from orchestrator.system.progress import Progress
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import peek_wheel, read_wheel
from orchestrator.wheels.write import stage


def for_each_gpu(shipment: Shipment, scratch: Path, progress: Progress) -> Transformed:
    """Prune the wheels for each architecture that the recipe names. Raise InputError if they cannot serve one."""
    if not shipment.recipe.split.gpu_arch:
        return Transformed([_patched_for_given_native(shipment)])
    with progress.step("read CUDA code"):
        pruning = _Pruning(shipment, scratch)
    return Transformed(pruning.shipments(progress) if pruning.gpus else [shipment], pruning.findings)


def _patched_for_given_native(shipment: Shipment) -> Shipment:
    """Thin wheels that join a native wheel that was pruned earlier need the patches that its others got."""
    if not any(wheel.manifest and wheel.manifest.gpu_archs for wheel in shipment.beside):
        return shipment
    made = [with_gpu_patches(wheel, shipment.recipe) if wheel.role == "thin" else wheel for wheel in shipment.made]
    return replace(shipment, made=made)


class _Pruning:
    """The CUDA code of a shipment, and the shipments that pruning makes of it.

    Raises InputError for a request that the wheels cannot meet.
    """

    def __init__(self, shipment: Shipment, scratch: Path) -> None:
        if any(wheel.role == "native" for wheel in shipment.beside):
            hint = "Leave out --gpu-arch to add thin wheels to a native wheel, which may be a pruned one."
            raise InputError("--gpu-arch makes new native wheels, so it does not go with --native-wheel.", hint)
        self._shipment = shipment
        self._scratch = scratch
        self._unpacked = new_folder(scratch)
        self._built = {built.path: read_wheel(built.path, self._unpacked) for built in shipment.built}
        self._wheels = [*self._built.values(), *shipment.made]
        self._libraries = libraries_to_prune(self._wheels, self._unpacked)
        self.gpus: list[int] = []
        self.findings: list[Finding] = []
        # One recipe serves all of a project's variants, and some of those are for the CPU alone.
        is_cpu_variant = not self._libraries and len(shipment.recipe.variants) > 1 and shipment.variant
        if not is_cpu_variant:
            choice = choose_gpus(shipment.recipe.project.name, self._libraries, shipment.recipe)
            self.gpus = choice.gpus
            self.findings = [*choice.findings, *self._left_whole()]

    def _left_whole(self) -> Iterator[Finding]:
        for library in self._libraries:
            if library.wheel.role == "thin":
                message = f"the CUDA code in {library.path} is left whole, because it stays in the thin wheel."
                finding = GPU_CODE_IN_THIN.finding(message, wheel=library.wheel.label, file=library.path)
                yield judge(finding, self._shipment.recipe.accepted)

    def shipments(self, progress: Progress) -> Iterator[Shipment]:
        """Yield a shipment for each GPU. Its pruned libraries are deleted when the next is asked for."""
        shipment = self._shipment
        for gpu in self.gpus:
            progress.say(f"pruned for {gpu_name(gpu)}")
            workspace = new_folder(self._unpacked)
            yield replace(
                shipment,
                folder=shipment.folder / gpu_name(gpu),
                gpu_arch=gpu_name(gpu),
                made=[self._for_gpu(wheel, gpu, workspace) for wheel in shipment.made],
                built=[self._built_for_gpu(built, gpu, workspace) for built in shipment.built],
            )
            remove(workspace)
        remove(self._unpacked)

    def _for_gpu(self, wheel: Wheel, gpu: int, workspace: Path) -> Wheel:
        patched = with_gpu_patches(wheel, self._shipment.recipe)
        if wheel.role == "thin":
            return patched
        return pruned_wheel(patched, self._libraries_of(wheel), gpu, workspace)

    def _libraries_of(self, wheel: Wheel) -> Sequence[CudaLibrary]:
        return [library for library in self._libraries if library.wheel is wheel]

    def _built_for_gpu(self, built: Built, gpu: int, workspace: Path) -> Built:
        """A build has a shipment for each Python, all with one native wheel. Only the first has to prune it."""
        if built.wheel.role == "thin" and not self._shipment.recipe.gpu_patches:
            return built
        folder = self._scratch / f"pruned-{built.sha256}-{gpu}"
        path = next(folder.glob("*.whl"), None)
        if path is None:
            written = stage(self._for_gpu(self._built[built.path], gpu, workspace), workspace)
            path = folder / written.path.name
            move_whole(written.path, path)
        return replace(built, wheel=peek_wheel(path), sha256=sha256_of(path))
