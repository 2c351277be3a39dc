"""Real installers choose alike from a whole release and from a split one."""

from installers_kit import FREE_THREADED, differences
from kit import require


def test_random_releases(tmp_path):
    require(FREE_THREADED)
    results = list(differences(tmp_path, seed=1, count=12))
    assert {title: unlike for title, _, unlike in results if unlike} == {}
    assert {chosen for _, choices, _ in results for chosen in choices} == {"wheel", "source", "older"}
