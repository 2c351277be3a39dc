"""A warm or cached result equals a build from nothing. `scripts/trials/run try-edits` runs many more rounds."""

import pytest
from edits_kit import DevelopTrial, Trial, random_trial


@pytest.mark.parametrize(("seed", "is_watched"), [(1, True), (2, True), (3, False)])
def test_random_edits(tmp_path, seed, is_watched):
    for edits, stale in random_trial(tmp_path, seed, 4, is_watched):
        assert stale == [], edits


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize(
    "edits",
    [
        "relink relink hide_a_header hide_a_system_header optional_header",
        "hide_a_header_from_python_only system_header system_library secret_variable harmless_variable",
        "script_option+script_generates+cmake_generates script_option+script_generates+cmake_generates change_data",
        "embedded_file hide_an_embedded_file generators_input nested_header change_a_header program",
    ],
)
def test_edits_that_build_tools_overlook(tmp_path, edits, is_watched):
    trial = Trial(tmp_path, is_watched=is_watched)
    before = trial.run()
    for together in edits.split():
        for name in together.split("+"):
            getattr(trial, name)()
        assert trial.stale_files() == [], together
        assert trial.warm != before, f"{together} changed nothing, and so tests nothing"
        before = trial.warm


def test_develop_after_renames_branches_and_a_restored_environment(tmp_path):
    trial = DevelopTrial(tmp_path)
    trial.run()
    for together in (
        "restore_environment switch_branch add rename change_a_header",
        "switch_branch restore_environment",
    ):
        for name in together.split():
            getattr(trial, name)()
        assert trial.stale_files() == [], together
