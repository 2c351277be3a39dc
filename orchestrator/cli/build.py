"""What `all`, `native`, `clean` and `python` share."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.audit.verify.depth import Depth
from orchestrator.base.errors import InputError
from orchestrator.build.jobs import matrix
from orchestrator.build.jobs.installing import install, install_target
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import VariantTasks
from orchestrator.cli.common import finish
from orchestrator.cli.source import load, opened, stamp
from orchestrator.recipe.variants import select_variants
from orchestrator.split.finish.shipment import Outcome


@contextmanager
def planned(args: Namespace, every_variant: bool = False) -> Iterator[tuple[SourceProject, list[VariantTasks]]]:
    """Open the project, and plan the variants that the command line selects."""
    loaded = load(args)
    variants = select_variants(loaded.recipe, args.variant, every_by_default=every_variant)
    with opened(args, loaded) as project:
        yield project, matrix.prepare(project, dict.fromkeys(variants, stamp(args)), args.python)


def configure(args: Namespace) -> int:
    with planned(args, every_variant=True) as (_, plans):
        matrix.configure(plans)
    return finish(args, Outcome())


def one_prebuilt_native(paths: Sequence[Path], plans: Sequence[VariantTasks]) -> Path | None:
    """Return the wheel of --native-wheel, where it is to take the place of the native phase."""
    if not paths:
        return None
    if plans[0].native is None:
        message = "--native-wheel alone takes the place of a native phase, and this build has none."
        raise InputError(message, "Add --reuse-native, to pin that wheel if the libraries come out the same.")
    if len(plans) > 1:
        raise InputError("--native-wheel serves one variant of a build in two phases.", "Choose it with --variant.")
    return paths[-1]


def build_pairs(args: Namespace, plans: Sequence[VariantTasks], depth: Depth, native: NativeSource) -> Outcome:
    target = install_target(plans) if args.install else None
    outcome = matrix.build(plans, args.out, depth, native)
    if target:
        install(plans[0].first, target, outcome.wheels, native.earlier.wheels)
    return outcome
