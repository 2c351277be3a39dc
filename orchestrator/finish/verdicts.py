"""Remembering which wheels have passed, so that the same bytes are not judged twice."""

from dataclasses import dataclass

from orchestrator.cache.store import Store
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.shipment import Shipment
from orchestrator.system import records
from orchestrator.system.files import sha256_of
from orchestrator.system.version import VERSION
from orchestrator.verify.depth import Depth
from orchestrator.verify.running import InstallTest

# Verdicts of earlier formats were given by weaker checks.
_FORMAT = 3


@dataclass(frozen=True)
class Verdicts:
    store: Store
    project_tests: object = None
    """Identifies the project's own tests, where the recipe's commands run those."""
    judge_again: bool = False
    """Earlier verdicts are replaced, and not believed."""

    def recall(self, shipment: Shipment, test: InstallTest | None) -> Outcome | None:
        """Return what was found when these very wheels passed this test, or a deeper one."""
        if self.judge_again or shipment.made:
            return None
        depths: list[Depth] = ["full", test.depth] if test else ["none"]
        verdicts = (self.store.get("verify", self._key(shipment, test, depth), Outcome) for depth in depths)
        return next(filter(None, verdicts), None)

    def remember(self, shipment: Shipment, test: InstallTest | None, outcome: Outcome) -> None:
        # Wheels that were made just now have no hash yet.
        if not shipment.made:
            key = self._key(shipment, test, test.depth if test else "none")
            self.store.put("verify", key, shipment.built[-1].path.name, outcome)

    def _key(self, shipment: Shipment, test: InstallTest | None, depth: Depth) -> str:
        wheels = [built.sha256 for built in shipment.built] + [sha256_of(wheel.path) for wheel in shipment.beside]
        pythons = [(python.tag, python.version) for python in test.interpreters] if test else []
        recipe = shipment.recipe
        tests = self.project_tests if depth == "full" else None
        return records.digest(
            wheels, pythons, recipe.verify, recipe.accepted, recipe.split.max_size, depth, tests, VERSION, _FORMAT
        )
