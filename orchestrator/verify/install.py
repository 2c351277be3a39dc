"""The install test: a fresh environment, an import, and a look at which files the process mapped."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator import runtime
from orchestrator.binaries.names import base_name, is_library_name
from orchestrator.check.static import judge
from orchestrator.findings import Finding, has_errors
from orchestrator.linkage.system import is_system_library
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Recipe, Verify
from orchestrator.system.process import CommandError, Log
from orchestrator.toolchain.environments import other_requirements, requirements_of
from orchestrator.verify.targets import SECOND_PREFIX, Target
from orchestrator.wheels.file import DATA
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.packages import main_package


def install_test(
    wheels: Sequence[StoredWheel], recipe: Recipe, target: Target, folder: Path, log: Log, fully: bool
) -> list[Finding]:
    """`fully` adds the recipe's commands, and the same again with the native wheel in a second prefix."""
    settings = recipe.verify
    target.install(wheels, requirements_of(wheels) + other_requirements(settings.requires if fully else (), wheels))
    shutil.copyfile(Path(runtime.__file__).with_name("probe.py"), folder / "split_build_probe.py")
    natives = [wheel for wheel in wheels if wheel.role == "native"]
    test = _Test(wheels, settings, target, folder, log)
    homes: dict[Wheel, Path] = dict.fromkeys(wheels, target.site)
    findings = [judge(finding, recipe.accepted) for finding in test.run("one prefix", homes, fully)]
    if fully and natives and len(natives) < len(wheels) and not has_errors(findings):
        for native in natives:
            target.add_second_prefix(native)
            homes[native] = folder / SECOND_PREFIX
        findings += (judge(finding, recipe.accepted) for finding in test.run("two prefixes", homes, fully))
    return findings


class _Test:
    def __init__(self, wheels: Sequence[Wheel], settings: Verify, target: Target, folder: Path, log: Log) -> None:
        self.wheels, self.settings, self.target, self.folder, self.log = wheels, settings, target, folder, log
        self.users = [wheel for wheel in wheels if wheel.role != "native"]
        self.subject = (self.users or wheels)[0]
        # The binaries of which the import must load at least one.
        natives = [wheel for wheel in wheels if wheel.role == "native"]
        self._proof = [path for wheel in natives or [self.subject] for path in wheel.binaries]

    def run(self, layout: str, homes: dict[Wheel, Path], fully: bool) -> Iterator[Finding]:
        imports = [name for wheel in self.users or self.wheels for name in _packages(wheel)]
        imports = list(self.settings.imports) if self.users and self.settings.imports else imports
        try:
            mapped = self._probe(imports)
            proof = {base_name(path) for path in self._proof}
            if proof.isdisjoint(map(base_name, mapped)) and (bindings := self._bindings()):
                # The package imports its bindings lazily, so importing it has proved nothing yet.
                mapped = self._probe([*imports, *bindings])
        except CommandError as error:
            yield self._failure("import-failed", f"importing {', '.join(imports)} fails in {layout}", error)
            return
        yield from self._misplaced(mapped, homes, layout)
        for command in self.settings.commands if fully and self.users else ():
            words = [part for word in command for part in (self.target.python if word == "{python}" else [word])]
            try:
                self.log.run(
                    [expand(word, {"python": self.target.python[-1]}) for word in words], self.folder, self.target.env
                )
            except CommandError as error:
                yield self._failure("command-failed", f"a verify command fails in {layout}", error)

    def _probe(self, modules: list[str]) -> list[str]:
        self.log.run(
            [*self.target.python, "split_build_probe.py", "mapped.json", *modules], self.folder, self.target.env
        )
        return list(json.loads((self.folder / "mapped.json").read_bytes()))

    def _bindings(self) -> list[str]:
        """The first extension module that loads one of those binaries."""
        binaries = {path: binary for wheel in self.wheels for path, binary in wheel.binaries.items()}
        users = sorted(path for path in LinkGraph(binaries).depending_on(self._proof) if binaries[path].extension)
        return [_module_name(path) for path in users if not path.startswith(DATA)][:1]

    def _misplaced(self, mapped: list[str], homes: dict[Wheel, Path], layout: str) -> Iterator[Finding]:
        """A copy from the system, or from a build tree, would hide a broken search path."""
        owners = {base_name(path).lower(): wheel for wheel in self.wheels for path in wheel.binaries}
        proper = {
            (homes[wheel] / path).relative_to(self.folder).as_posix().lower()
            for wheel in self.wheels
            for path in wheel.binaries
        }
        served = {base_name(path) for path in proper.intersection(map(str.lower, mapped))}
        prefixes = tuple(f"{home.relative_to(self.folder).as_posix().lower()}/" for home in homes.values())
        for path in mapped:
            name = base_name(path).lower()
            # The system's file may have a longer version in its name than the SONAME that was asked for.
            while name not in owners and re.search(r"\.so\.(.*\.)?\d+$", name):
                name = name.rpartition(".")[0]
            if name not in owners or name in served or not is_library_name(name):
                continue
            binary = next(b for p, b in owners[name].binaries.items() if base_name(p).lower() == name)
            shared_runtime = name.startswith(("vcruntime", "msvcp")) or path.lower().startswith(prefixes)
            # Python, or another package, may rightly have loaded the system's zlib first.
            platform = owners[name].platform
            if not (binary.extension or shared_runtime or (platform and is_system_library(name, platform))):
                yield Finding(
                    code="wrong-library-loaded",
                    severity="error",
                    wheel=owners[name].label,
                    library=name,
                    message=f"in {layout}, {name} was loaded from {path}, not from {owners[name].name}.",
                    hint="Something loads that copy first, or a search path is missing.",
                )

    def _failure(self, code: str, what: str, error: CommandError) -> Finding:
        lines = [line for line in error.output.splitlines() if line.strip()]
        start = next(
            (at for at, line in reversed(list(enumerate(lines))) if re.match(r"[\w.]+(Error|Exception)\b", line)), -1
        )
        detail = "\n".join(lines[start:]) or f"exit status {error.status}"
        return Finding(
            code=code,
            severity="error",
            wheel=self.subject.label,
            message=f"{what}: {detail}",
            hint=f"See {self.log.path}",
        )


def _module_name(path: str) -> str:
    return re.sub(r"(/(__init__|_compiled_init))?\.[^/]*$", "", path).replace("/", ".")


def _packages(wheel: Wheel) -> list[str]:
    """The outermost importable names that lead to the wheel's extension modules."""
    names = []
    for path, binary in wheel.binaries.items():
        if binary.extension and not path.startswith(DATA):
            parts = _module_name(path).split(".")
            packages = (parts[:depth] for depth in range(1, len(parts)))
            names.append(".".join(next((p for p in packages if "/".join([*p, "__init__.py"]) in wheel.files), parts)))
    main = main_package(wheel, wheel.name)
    if f"{main}/__init__.py" in wheel.files:
        names.insert(0, main)
    return [name for name in dict.fromkeys(names) if all(map(str.isidentifier, name.split(".")))]
