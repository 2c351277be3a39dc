"""`publish`: checking finished files, and adding them to a static index."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator.base.files import scratch_folder
from orchestrator.base.findings import in_order, stop_on_errors
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.names import expand_patterns, files_in
from orchestrator.formats.wheels.read import read_wheels
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.publish.index.index import Published, index_name, publish, published_partners
from orchestrator.publish.index.storage import Storage
from orchestrator.publish.release.sorting import distribution_paths, read_distributions
from orchestrator.recipe.model import Recipe
from orchestrator.split.finish.examining import check_in_groups
from orchestrator.split.finish.proof import HOW_TO_ACCEPT
from orchestrator.split.finish.standard import Standard


def paths_by_index(arguments: Iterable[Path], variant: str) -> dict[str, list[Path]]:
    """Say which index each file goes to. In a folder that `--gpu-arch` wrote to, each subfolder has its own."""
    paths: dict[str, list[Path]] = defaultdict(list)
    for argument in expand_patterns(arguments):
        gpu_folders = [folder for folder in sorted(argument.glob("sm_*/")) if files_in(folder)]
        for folder in gpu_folders:
            paths[index_name(variant, folder.name)] += files_in(folder)
        if files_in(argument) or not gpu_folders:
            paths[variant] += distribution_paths([argument])
    return paths


def check_and_publish(
    paths: Mapping[str, Sequence[Path]],
    storage: Storage,
    keep: int | None,
    recipe_for: Callable[[str], Recipe],
    standard: Standard,
    progress: Progress,
) -> Published:
    """Publish each index's files. Raise FindingsError, with nothing published, if any wheel would not load."""
    result = Published()
    recipes: dict[str, Recipe] = {}
    with scratch_folder() as scratch:
        given = {index: read_distributions(files, scratch, progress) for index, files in paths.items()}
        with progress.step("check"):
            for index, files in given.items():
                if files.wheels:
                    recipes[index] = recipe_for(WheelSet(files.wheels).project)
                    partners = read_wheels(published_partners(storage, index, files.wheels, scratch), scratch)
                    result.findings += check_in_groups(files.wheels, recipes[index], standard, partners)
            stop_on_errors(result.findings, f"Nothing was published. {HOW_TO_ACCEPT}")
        for index, files in given.items():
            with progress.step(f"publish ({index})"):
                accepted = recipes[index].accepted if files.wheels else ()
                added = publish(
                    storage, index, files.wheels, files.sdists, keep=keep, accepted=accepted, scratch=scratch
                )
            result.published += added.published
            result.findings += added.findings
    result.findings = in_order(result.findings)
    return result
