"""A plan as GitHub Actions job matrices. The engine schedules; the jobs share only the caches."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.build.planning.plan import JobSpec


@dataclass(frozen=True)
class Workflow:
    shared: Sequence[str]
    """The source, and the flags that every command repeats."""
    out: str
    nightly_flags: Sequence[str] = ()
    """If given, whole wheels are made by `nightly` with these flags. Only it keeps the layout that an index has."""

    def matrices(self, jobs: Sequence[JobSpec]) -> dict[str, object]:
        """Return the `native` and `python` matrices."""
        native_jobs = [job for job in jobs if job.phase == "native"]
        in_two_phases = {job.variant for job in native_jobs}
        groups: dict[str, list[JobSpec]] = defaultdict(list)
        for job in jobs:
            if job.phase == "python":
                # Whole wheels are cut on one machine. Each machine would otherwise make a native wheel of its own.
                name = job.name if job.variant in in_two_phases else f"{job.variant}/python"
                groups[name].append(job)
        native_rows = [self._row(job.name, "native", [job]) for job in native_jobs]
        # `all`, not `python`: it takes the native wheel from the cache, and can still build it if the cache is down.
        command = "nightly" if self.nightly_flags else "all"
        python_rows = [self._row(name, command, group) for name, group in groups.items()]
        return {"native": {"include": native_rows}, "python": {"include": python_rows}}

    def _row(self, name: str, command: str, jobs: Sequence[JobSpec]) -> dict[str, object]:
        variant, version = jobs[0].variant, jobs[0].version
        pythons = [job.python for job in jobs if job.python]
        args = ["split-build", command, *self.shared, f"--variant={variant}", f"--out={self.out}/{variant}"]
        args += [f"--python={python}" for python in pythons]
        if command == "nightly":
            args += self.nightly_flags
        elif version:
            args.append(f"--set-version={version}")
        row: dict[str, object] = {"name": name, "variant": variant, "args": args, "command": shlex.join(args)}
        if pythons:
            # actions/setup-python takes several versions as lines.
            row["python"] = "\n".join(pythons)
        return row
