"""A warm or cached result equals a build from nothing. `scripts/trials/run try-edits` runs many more rounds."""

import pytest
from edits_kit import Trial, random_trial


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_edits(tmp_path, seed):
    for edits, stale in random_trial(tmp_path, seed, 4):
        assert stale == [], edits


@pytest.mark.parametrize(
    "edits",
    [
        "relink relink hide_a_header hide_a_system_header optional_header",
        "hide_a_header_from_python_only system_header system_library secret_variable harmless_variable",
        "script_option+script_generates+cmake_generates script_option+script_generates+cmake_generates change_data",
    ],
)
def test_edits_that_build_tools_overlook(tmp_path, edits):
    trial = Trial(tmp_path)
    before = trial.run()
    for together in edits.split():
        for name in together.split("+"):
            getattr(trial, name)()
        assert trial.stale_files() == [], together
        assert trial.warm != before, f"{together} changed nothing, and so tests nothing"
        before = trial.warm
