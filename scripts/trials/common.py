"""What the scripts that try split-build on large real inputs share."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote, urljoin
from urllib.request import urlopen, urlretrieve

from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

# Commands run from cached bytecode, as they do once pip has installed them.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The user's constraints would hold a trial back from the newest release.
os.environ["PIP_CONSTRAINT"] = os.devnull

ROOT = Path(__file__).resolve().parents[2]
TOOL = [sys.executable, "-m", "orchestrator"]
FEATURES = ROOT / "scripts/trials/torch/features.py"
PLATFORMS = {
    # pip does not widen a manylinux_2_N tag to the older ones.
    "linux": [*(f"manylinux_2_{minor}_x86_64" for minor in range(36, 4, -1)), "manylinux2014_x86_64"],
    "musl": ["musllinux_1_2_x86_64", "musllinux_1_1_x86_64"],
    "arm": ["manylinux_2_28_aarch64", "manylinux2014_aarch64"],
    "windows": ["win_amd64"],
    "macos": ["macosx_14_0_arm64"],
}


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if check and done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done


def tool(*arguments, **options):
    return json.loads(run(*TOOL, *arguments, "--json", **options).stdout)


def split(wheel, out, *flags):
    return [Path(item["path"]) for item in tool("split", wheel, "--out", out, *flags)["wheels"]]


def workspace():
    return tempfile.TemporaryDirectory(prefix="split-build-trial-")


def venv(path, *requirements, base=sys.executable):
    run(find_uv_bin(), "venv", "--no-project", "--python", base, path)
    if requirements:
        install(path / "bin/python", *requirements)
    return path / "bin/python"


def install(python, *requirements):
    run(find_uv_bin(), "pip", "install", "--python", python, *requirements)


def activated(python):
    return os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}


def download(folder, requirement, platform="linux", python="3.11"):
    """A wheel from the package index, kept in `folder` for next time."""
    target = Path(folder, platform if python == "3.11" else f"{platform}-{python}", requirement)
    if not list(target.glob("*.whl")):
        options = [f"--platform={tag}" for tag in PLATFORMS[platform]]
        options += ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
        run(sys.executable, "-m", "pip", "download", *options, "--dest", target, requirement)
    return next(target.glob("*.whl"))


def whole_release(folder, project):
    """Every file of a project's newest final release on pip's index, kept in `folder` for next time."""
    from pip._internal.models.index import PyPI

    target = Path(folder, "whole", project).absolute()
    if not target.exists():
        page = f"{os.environ.get('PIP_INDEX_URL', PyPI.simple_url).rstrip('/')}/{project}/"
        with urlopen(page) as answer:
            links = [urljoin(page, link) for link in re.findall(r'href="([^"#]+)', answer.read().decode())]
        names = {link: unquote(link.rpartition("/")[2]) for link in links if link.endswith((".whl", ".tar.gz"))}
        versions = {parse_wheel_filename(name)[1] for name in names.values() if name.endswith(".whl")}
        newest = max(version for version in versions if not version.is_prerelease)
        partial = target.with_name(f"{project}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        wanted = [link for link, name in names.items() if f"-{newest}-" in name or name.endswith(f"-{newest}.tar.gz")]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda link: urlretrieve(link, partial / names[link]), wanted))
        partial.rename(target)
    return sorted(target.iterdir())


def megabytes(path):
    return f"{path.stat().st_size / 1e6:.1f} MB"


_MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
sys.exit(status)"""


def measure(*command, **options):
    """Seconds and peak memory in MB. Started from a small process, because a child inherits its parent's peak."""
    return tuple(map(float, run(sys.executable, "-IS", "-c", _MEASURE, *command, **options).stdout.split()))
