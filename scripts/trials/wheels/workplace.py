"""Does a project's real work with its whole wheel, and again with the wheels that were cut from it."""

import re
import sys

from common import activated, install, run, venv
from uv import find_uv_bin
from wheels.work import COMPANIONS, PINNED_BY, SUITE_REQUIREMENTS, SUITES, WORK

from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.read import peek_wheel

SECONDS = 600


class Workplace:
    """An environment that holds the whole wheel, except while a pair is tried."""

    def __init__(self, project, whole, folder, with_suite):
        self.project, self.whole, self.folder = project, whole, folder
        self.with_suite = with_suite and project in SUITES
        companions = [*COMPANIONS.get(project, ()), *filter(None, [PINNED_BY.get(project)])]
        companions += SUITE_REQUIREMENTS * self.with_suite
        self.python = venv(folder / "venv", "--only-binary=:all:", whole, *companions)
        self.env = activated(self.python) | {"XDG_CACHE_HOME": str(folder / "cache")}
        self.before = self.work()
        if self.before.returncode:
            sys.exit(f"its work fails whole: {self.before.stderr[-400:]}")
        self.tests_before = self.own_tests()

    def work(self):
        return run(self.python, "-c", WORK[self.project], cwd=self.folder, env=self.env, check=False, timeout=SECONDS)

    def own_tests(self):
        if not self.with_suite:
            return set()
        command = [self.python, "-m", "pytest", "-rA", "-q", "-m", "not slow", "-p", "no:cacheprovider", "--pyargs"]
        output = run(*command, *SUITES[self.project], cwd=self.folder, env=self.env, check=False).stdout
        return set(re.findall(r"^(PASSED|FAILED|ERROR|XFAIL|XPASS) \S*(::\S+)", output, re.M))

    def differences(self, wheels):
        """Upgrade to the wheels, and return how their work differs in one prefix and in two."""
        # pip installs what is new before it removes the whole wheel.
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--no-compile", "--no-index"]
        run(*pip, "--upgrade", "--force-reinstall", "--no-deps", *wheels)
        found = self._in_work("one prefix")
        if changed := self.own_tests() ^ self.tests_before:
            found.append(f"its own tests end otherwise: {sorted(changed)[:5]}")
        if pinned := [wheel for wheel in map(peek_wheel, wheels) if is_pinned(wheel)]:
            found += self._in_two_prefixes(pinned)
        install(self.python, "--no-deps", "--reinstall", self.whole)
        return found

    def _in_two_prefixes(self, pinned):
        second = self.folder / f"second-{pinned[0].key}"
        run(find_uv_bin(), "pip", "uninstall", "--python", self.python, *(wheel.name for wheel in pinned))
        install(self.python, "--no-deps", "--no-cache", "--target", second, *(wheel.path for wheel in pinned))
        path_file = next(self.folder.glob("venv/lib/*/site-packages")) / "0-second.pth"
        path_file.write_text(str(second))
        found = self._in_work("two prefixes")
        path_file.unlink()
        return found

    def _in_work(self, setting):
        after = self.work()
        if after.returncode:
            return [f"in {setting}, its work fails: {after.stderr[-400:] or after.returncode}"]
        if after.stdout != self.before.stdout:
            changed = [line for line in after.stdout.splitlines() if line not in self.before.stdout.splitlines()]
            return [f"in {setting}, its work prints otherwise: {' | '.join(changed)[:400]}"]
        return []
