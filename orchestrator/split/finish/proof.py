"""The steps before delivery, in order: transform, check, verify."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.base.findings import Finding, in_order, stop_on_errors
from orchestrator.base.progress import Progress
from orchestrator.split.finish.for_each_gpu import for_each_gpu
from orchestrator.split.finish.shipment import Outcome, Passed, Shipment, Transformed, Written
from orchestrator.split.finish.standard import Standard

Transform = Callable[[Shipment, Path, Progress], Transformed]
"""Changes finished wheels as their recipe asks, in a scratch folder. Returns them as they are if it asks nothing."""


def _debug_symbols_apart(shipment: Shipment, scratch: Path, progress: Progress) -> Transformed:
    if shipment.recipe.split.debug_symbols is None:
        return Transformed([shipment])
    # These two are imported late, because start-up time counts in a rebuild that changes nothing.
    from orchestrator.split.finish.debug_symbols import debug_symbols_apart

    return debug_symbols_apart(shipment, Path(shipment.recipe.split.debug_symbols), scratch, progress)


def _in_parts(shipment: Shipment, scratch: Path, progress: Progress) -> Transformed:
    if not shipment.recipe.split.optional and shipment.recipe.split.size_limit is None:
        return Transformed([shipment])
    from orchestrator.split.finish.in_parts import in_parts

    return in_parts(shipment, scratch, progress)


TRANSFORMS: list[Transform] = [_debug_symbols_apart, for_each_gpu, _in_parts]
HOW_TO_ACCEPT = "Mend the errors above, or pass a harmless one with --accept CODE."


def prove(shipment: Shipment, standard: Standard, scratch: Path, progress: Progress) -> Passed:
    """Transform, check and run a shipment's wheels. Raise FindingsError if they fail."""
    outcome = Outcome()
    shipments: Iterable[Shipment] = [shipment]
    for transform in TRANSFORMS:
        shipments = _applied(transform, shipments, outcome, scratch, progress)
    written: list[Written] = []
    for one in shipments:
        # They differ in nothing that an import runs, so one install test stands for all.
        wheels, verdict = _judged(one, replace(standard, test=None) if written else standard, scratch, progress)
        written.append(wheels)
        outcome.add(verdict)
    if standard.test and len(written) > 1:
        others = ", ".join(item.shipment.gpu_arch or "" for item in written[1:])
        outcome.verified.append(f"{others}: only static checks ran; these differ from the first in GPU code alone")
    return Passed(shipment, outcome, written)


def _applied(
    transform: Transform, shipments: Iterable[Shipment], outcome: Outcome, scratch: Path, progress: Progress
) -> Iterator[Shipment]:
    """Yield the results one at a time, because each may need gigabytes of scratch space."""
    for shipment in shipments:
        transformed = transform(shipment, scratch, progress)
        outcome.findings += transformed.findings
        yield from transformed.shipments


def _judged(shipment: Shipment, standard: Standard, scratch: Path, progress: Progress) -> tuple[Written, Outcome]:
    verdicts = standard.verdicts
    if verdicts and (earlier := verdicts.recall(shipment, standard.test)):
        progress.say("these wheels have passed before")
        return Written(shipment), earlier
    # Imported late, because start-up time counts in a rebuild that changes nothing.
    from orchestrator.split.finish.examining import examine_shipment

    written, outcome = examine_shipment(shipment, standard, scratch, progress)
    if verdicts:
        verdicts.remember(shipment, standard.test, outcome)
    return written, outcome


def prove_release(shipment: Shipment, standard: Standard, found: Sequence[Finding]) -> Passed:
    """Check the finished wheels of many platforms, as they are. Raise FindingsError if they fail, or `found` does."""
    from orchestrator.split.finish.examining import check_in_groups

    wheels = [built.wheel for built in shipment.built]
    findings = in_order([*check_in_groups(wheels, shipment.recipe, standard, shipment.beside), *found])
    stop_on_errors(findings, f"Nothing was written. {HOW_TO_ACCEPT}")
    return Passed(shipment, Outcome(findings=findings), [Written(shipment)])
