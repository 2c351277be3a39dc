"""A plan as GitHub Actions job matrices. The engine schedules; the jobs share only the cache."""

import shlex
from collections.abc import Sequence

from orchestrator.building.plan import Job


def matrices(jobs: Sequence[Job], shared: Sequence[str], out: str) -> dict[str, object]:
    """`shared` is the source and the flags that every job's command repeats."""
    rows: dict[str, list[dict[str, object]]] = {"native": [], "python": []}
    for job in jobs:
        # `all`, not `python`: it takes the native wheel from the cache, and can still build it if the cache is down.
        args = ["split-build", "native" if job.phase == "native" else "all", *shared, f"--variant={job.variant}"]
        args.append(f"--out={out}/{job.variant}")
        args += [f"--python={job.python}"] if job.python else []
        args += [f"--set-version={job.version}"] if job.version else []
        row = {"name": job.name, "variant": job.variant, "args": args, "command": shlex.join(args)}
        rows[job.phase].append({**row, "python": job.python} if job.python else {**row})
    return {phase: {"include": include} for phase, include in rows.items()}
