"""The transform for `--gpu-arch`: one shipment becomes one for each GPU architecture.

Each goes to a folder of its own. With `--gpu-variants` they share the folder, and the unpruned wheels go there too.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orchestrator.audit.check.judging import judge
from orchestrator.base.errors import InputError
from orchestrator.base.files import move_whole, new_folder, remove, sha256_of
from orchestrator.base.findings import Finding
from orchestrator.base.findings.gpu import GPU_CODE_IN_THIN
from orchestrator.base.progress import Progress
from orchestrator.formats.binaries.gpu_targets import gpu_name
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.read import peek_wheel, read_wheel
from orchestrator.formats.wheels.variants import offered_to
from orchestrator.formats.wheels.write import stage
from orchestrator.split.finish.shipment import Built, Shipment, Transformed
from orchestrator.split.gpu.pruning import (
    Pruning,
    choose_gpus,
    gpu_module,
    libraries_to_prune,
    pruned_wheel,
    unpruned_beside_variants,
    with_gpu_patches,
)


def for_each_gpu(shipment: Shipment, scratch: Path, progress: Progress) -> Transformed:
    """Prune the wheels for each architecture that the recipe names. Raise InputError if they cannot serve one."""
    if not shipment.recipe.split.gpu_arch:
        return Transformed([_patched_for_given_native(shipment)])
    with progress.step("read CUDA code"):
        cuda = _CudaShipment(shipment, scratch)
    return Transformed(cuda.shipments(progress) if cuda.gpus else [shipment], cuda.findings)


def _patched_for_given_native(shipment: Shipment) -> Shipment:
    """Thin wheels that join a native wheel that was pruned earlier need the patches that its others got."""
    if not any(f"{gpu_module(wheel)}.py" in wheel.files for wheel in shipment.beside):
        return shipment
    made = [with_gpu_patches(wheel, shipment.recipe) if wheel.role == "thin" else wheel for wheel in shipment.made]
    return replace(shipment, made=made)


class _CudaShipment:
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
        as_variants = shipment.recipe.split.gpu_variants
        if as_variants:
            yield self._changed(None, self._unpacked)
        for gpu in self.gpus:
            progress.say(f"pruned for {gpu_name(gpu)}")
            workspace = new_folder(self._unpacked)
            pruning = Pruning(offered_to(gpu, self.gpus), is_variant=True) if as_variants else Pruning([gpu])
            folder = shipment.folder if as_variants else shipment.folder / gpu_name(gpu)
            yield replace(self._changed(pruning, workspace), folder=folder, gpu_arch=gpu_name(gpu))
            remove(workspace)
        remove(self._unpacked)

    def _changed(self, pruning: Pruning | None, workspace: Path) -> Shipment:
        """With no `pruning`, return the wheels that go beside the variants."""
        return replace(
            self._shipment,
            made=[self._for_gpu(wheel, pruning, workspace) for wheel in self._shipment.made],
            built=[self._built_for_gpu(built, pruning, workspace) for built in self._shipment.built],
        )

    def _for_gpu(self, wheel: Wheel, pruning: Pruning | None, workspace: Path) -> Wheel:
        recipe = self._shipment.recipe
        if wheel.role == "thin":
            return with_gpu_patches(wheel, recipe)
        libraries = [library for library in self._libraries if library.wheel is wheel]
        if pruning is None:
            return unpruned_beside_variants(wheel, libraries, recipe)
        return pruned_wheel(with_gpu_patches(wheel, recipe), libraries, pruning, workspace)

    def _built_for_gpu(self, built: Built, pruning: Pruning | None, workspace: Path) -> Built:
        """A build has a shipment for each Python, all with one native wheel. Only the first has to prune it."""
        if (built.wheel.role == "thin" or pruning is None) and not self._shipment.recipe.gpu_patches:
            return built
        folder = self._scratch / f"pruned-{built.sha256}-{pruning.gpu if pruning else 'none'}"
        path = next(folder.glob("*.whl"), None)
        if path is None:
            written = stage(self._for_gpu(self._built[built.path], pruning, workspace), workspace)
            path = folder / written.path.name
            move_whole(written.path, path)
        return replace(built, wheel=peek_wheel(path), sha256=sha256_of(path))
