"""Reaching into cibuildwheel's containers without changing any of its settings.

    cibuildwheel -> our `docker` or `podman` -> the real one, with our folders mounted
    the container's shell -> our `env`, with which cibuildwheel starts every command -> payload/compiler/container.py

Wherever a step fails to take hold, the command runs as it would without us.
"""

import os
import platform
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.build.backend.compilers import OBJECTS_VARIABLE, ccache_in, ccache_variables, why_no_ccache
from orchestrator.build.planning.project import SourceProject
from orchestrator.payload import compiler as payload
from orchestrator.payload.compiler.container import BUILD
from orchestrator.payload.compiler.settings import Settings, save

_ENGINES = ("docker", "podman")
_ENGINE_SCRIPT = """#!/bin/sh
shared={shared} engine={engine}
[ -n "$engine" ] || {{ echo {name} >"$shared/missing"; exit 127; }}
for word; do case $word in --name=*) name=${{word#*=}} ;; cibuildwheel-*) name=$word ;; esac; done
case "$1 $word" in
  "create /bin/bash")
    shift
    echo "$engine" >"$shared/containers/$name"
    # The shell starts once as the image has it, and then again with our hook.
    exec "$engine" create {volumes} "--env=SPLIT_BUILD_WAY_IN={way_in} exec $name" "$@" \\
      -c 'own_file=$BASH_ENV hook=$0 BASH_ENV=\\$hook exec /bin/bash' "$shared/hook" ;;
  # It is removed later, because its linker is still needed.
  "rm "*) [ -f "$shared/containers/$name" ] && exit ;;
esac
exec "$engine" "$@"
"""
_HOOK = """if [ -n "$own_file" ]; then BASH_ENV=$own_file; else unset BASH_ENV; fi
unset own_file hook
[ "$(uname -m)" = {machine} ] || return
env() {{
  local kind= settings=()
  while [[ $1 == *=* ]]; do settings+=("$1"); shift; done
  case "$*" in
    "python -m pip wheel "* | "python -m build "* | "uv build "*) kind={build} ;;
    "sh -c "*) [[ " ${{settings[*]}}" == *" VIRTUAL_ENV="* ]] || kind=script ;;
  esac
  command env "${{settings[@]}}" ${{kind:+{shared}/inside run {shared} $kind}} "$@"
}}
"""
_INSIDE = """#!/bin/sh
# Runs a function of container.py with one of the image's own Pythons.
for python in /opt/python/cp31[3210]-cp31[3210]/bin/python /opt/python/cp39-cp39/bin/python; do
  [ -x "$python" ] && exec "$python" -IS -c {start} {shared} "$@"
done
"""
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from compiler import container; "
    "getattr(container, sys.argv[1])(*sys.argv[2:])"
)


class Engine:
    """What takes the place of Docker or Podman during one run."""

    def __init__(self, project: SourceProject, extracts: bool) -> None:
        self.shared = project.scratch / "container"
        """Mounted at the same path, so that a path means the same on both sides."""
        self.links = self.shared / "links"
        for name in ("bin", "containers", "links"):
            (self.shared / name).mkdir(parents=True)
        self._mounted = [self.shared]
        settings = Settings(links=str(self.links) if extracts else "")
        if not why_no_ccache(os.environ):
            settings.ccache = str(_portable(Path(ccache_in(os.environ)), self.shared / "ccache"))
            settings.ccache_variables = ccache_variables(project, os.environ, self.shared)
            self._mounted.append(Path(settings.ccache_variables[OBJECTS_VARIABLE]))
        save(str(self.shared / "settings"), vars(settings))
        shutil.copytree(Path(payload.__file__).parent, self.shared / "compiler")
        self._write_scripts()

    def _write_scripts(self) -> None:
        shared = shlex.quote(str(self.shared))
        # --volume has no way to quote a colon.
        folders = [folder for folder in self._mounted if ":" not in str(folder)]
        volumes = shlex.join(f"--volume={folder}:{folder}" for folder in folders)
        for name in _ENGINES:
            engine = shlex.quote(shutil.which(name) or "")
            way_in = re.sub(r'["$`\\]', r"\\\g<0>", engine)
            text = _ENGINE_SCRIPT.format(shared=shared, engine=engine, name=name, volumes=volumes, way_in=way_in)
            _write_program(self.shared / "bin" / name, text)
        _write_program(self.shared / "hook", _HOOK.format(shared=shared, machine=platform.machine(), build=BUILD))
        _write_program(self.shared / "inside", _INSIDE.format(shared=shared, start=shlex.quote(_START)))

    def in_front(self, env: Mapping[str, str]) -> dict[str, str]:
        return process.with_path(env, self.shared / "bin")

    @property
    def missing(self) -> str | None:
        """The engine that cibuildwheel asked for in vain."""
        path = self.shared / "missing"
        return path.read_text("utf-8").strip() if path.exists() else None

    def wake(self) -> None:
        """Start the containers again, for their linkers, and take over what they have written."""
        for engine, name in self._containers():
            with suppress(SplitBuildError):
                process.capture([engine, "start", name])
                process.capture([engine, "exec", name, self.shared / "inside", "give_back", *self._mounted])

    @contextmanager
    def removing_containers(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.wake()
            raise
        finally:
            is_kept = os.environ.get("CIBW_DEBUG_KEEP_CONTAINER", "0").lower() not in ("", "0", "false", "no")
            for engine, name in self._containers():
                # Its shell ignores the gentler signal, for which `rm` would wait.
                for command in (["kill", name], *([] if is_kept else [["rm", "--force", "-v", name]])):
                    with suppress(SplitBuildError):
                        process.capture([engine, *command])

    def _containers(self) -> list[tuple[str, str]]:
        return [(path.read_text("utf-8").strip(), path.name) for path in sorted((self.shared / "containers").iterdir())]


def _portable(program: Path, folder: Path) -> Path:
    """Copy a program with its libraries and their loader, so that it runs in any image. Return what starts it."""
    folder.mkdir()
    # ccache goes by its own name.
    command = [shutil.copy(program, folder)]
    # ldd fails on a program that needs none.
    with suppress(SplitBuildError):
        listing = process.capture(["ldd", program])
        for library in re.findall(r"(/\S.*) \(0x", re.sub(r".* => ", "", listing)):
            copy = shutil.copy(library, folder)
            if Path(library).name.startswith("ld-"):
                command = [copy, "--library-path", folder, *command]
    return _write_program(folder / "start", f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')


def _write_program(path: Path, text: str) -> Path:
    path.write_bytes(os.fsencode(text))
    path.chmod(0o755)
    return path
