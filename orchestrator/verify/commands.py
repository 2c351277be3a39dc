"""The recipe's own commands, which often run the project's tests from its source folder."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator import runtime
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Verify, Words
from orchestrator.system.process import CommandError
from orchestrator.verify.failures import real_error
from orchestrator.verify.modules import own_names
from orchestrator.verify.targets import InstallTarget
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.pins import is_pinned


def reads_source(settings: Verify) -> bool:
    """Whether the result depends on the source folder, and not on the wheels alone."""
    words = (word for command in settings.commands for word in command)
    return bool(settings.dependency_groups) or any("{source}" in word for word in words)


def run_commands(
    settings: Verify, target: InstallTarget, homes: Mapping[Wheel, Path], source: Path | None
) -> Iterator[str]:
    """Run every command, and yield why each one failed. `homes` has the site-packages of each installed wheel."""
    env = target.env
    values = {"python": target.python[-1]}
    if source and reads_source(settings):
        values["source"] = str(source.absolute())
        env = _sparing_the_source(env, target.folder)
        _prefer_installed(target, homes)
    for command in settings.commands:
        start = target.log.path.stat().st_size
        try:
            target.log.run(_expanded(command, target, values), target.folder, env)
        except CommandError as error:
            # The error holds only the last lines, and a test runner ends with a summary.
            logged = target.log.path.read_bytes()[start:].decode(errors="replace")
            output = logged.partition("\n")[2] if error.output else ""
            yield real_error(output) or f"exit status {error.status}"


def _expanded(command: Words, target: InstallTarget, values: Mapping[str, str]) -> list[str]:
    words = []
    for word in command:
        if word == "{python}":
            # A runner is several words.
            words += target.python
        else:
            words.append(expand(word, values))
    return words


def _sparing_the_source(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Python and pytest would leave their caches in the user's checkout."""
    cache_option = shlex.join(["-o", f"cache_dir={folder / 'pytest-cache'}"])
    return {
        **env,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_ADDOPTS": f"{env.get('PYTEST_ADDOPTS', '')} {cache_option}",
        # Tests that lie inside the package get imported from the installed copy, which pytest would refuse.
        "PY_IGNORE_IMPORTMISMATCH": "1",
    }


def _prefer_installed(target: InstallTarget, homes: Mapping[Wheel, Path]) -> None:
    """Have every Python of the target take the wheels' packages from where they were installed."""
    folder_of = {}
    for wheel, home in homes.items():
        # What a pinned wheel has in the project's packages is found through those.
        names = {wheel.manifest.package} if wheel.manifest and is_pinned(wheel) else own_names(wheel)
        for name in names:
            folder = home.joinpath(*name.split(".")[:-1])
            folder_of[name] = os.path.relpath(folder, target.site)
    (target.site / "split-build-installed.json").write_text(json.dumps(folder_of), encoding="utf-8")
    target.run_at_start(Path(runtime.__file__).with_name("installed_first.py"))
