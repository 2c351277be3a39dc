"""How a nightly is numbered, and when it sorts too low."""

from datetime import date

import pytest
from packaging.version import Version

from orchestrator.publish.nightly.versions import free_serial, nightly_version, order_findings
from orchestrator.recipe.model import Project, Recipe

pytestmark = pytest.mark.quick

DAY = date(2025, 3, 4)


def recipe(bump="none"):
    return Recipe(project=Project(name="demo", nightly_bump=bump))


@pytest.mark.parametrize(
    ("declared", "bump", "expected"),
    [
        ("1.2", "none", "1.2"),
        ("2.6.0a0+git1234", "none", "2.6.0a0"),
        ("1.2", "micro", "1.2.1"),
        ("1.2.3.post1", "minor", "1.3.0"),
        ("1!1.2.3rc1", "major", "1!2.0.0"),
    ],
)
def test_the_release_that_a_nightly_leads_up_to(declared, bump, expected):
    assert nightly_version(recipe(bump), "default", declared, DAY, 1) == f"{expected}.dev20250304"


def test_a_serial_is_reused_only_for_its_own_source():
    taken = {"1.0.dev20250304": "first", "1.0.dev20250304+2": "second"}
    serials = [free_serial(recipe(), ["default"], "1.0", DAY, source, taken) for source in ("first", "second", "new")]
    assert serials == [1, 2, 3]


@pytest.mark.parametrize(
    ("nightly", "declared", "released", "warns"),
    [
        ("1.0.dev1", "1.0", [], True),
        ("1.0.dev1", "1.0", ["0.9", "1.0"], True),
        ("1.0.dev1", "1.0.dev0", ["1.0rc1"], True),
        ("1.0.dev1", "1.0", ["0.9", "1.0.dev2"], False),
        ("1.0a0.dev1", "1.0a0", [], False),
        ("1.0.1.dev1", "1.0", [], False),
    ],
)
def test_a_nightly_below_a_release_is_a_warning(nightly, declared, released, warns):
    assert bool(order_findings(nightly, declared, map(Version, released))) is warns
