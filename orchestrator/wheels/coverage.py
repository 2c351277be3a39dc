"""Comparing the machines that two wheels' platform tags admit."""

from typing import Literal, NamedTuple

from orchestrator.wheels.platforms import oldest_system, parse_platform


class _Admitted(NamedTuple):
    """The machines of one processor on which a platform tag installs."""

    system: str
    arch: str
    libc: Literal["glibc", "musl"] | None = None
    """None where the tag does not ask for one."""
    oldest: tuple[int, ...] = ()
    """The oldest C library or macOS."""

    def includes(self, other: "_Admitted") -> bool:
        if self.system == "any":
            return True
        same_kind = (self.system, self.arch) == (other.system, other.arch) and self.libc in (None, other.libc)
        return same_kind and self.oldest <= other.oldest

    def meets(self, other: "_Admitted") -> bool:
        # A new enough machine satisfies any two versions.
        ours, theirs = self._replace(oldest=()), other._replace(oldest=())
        return ours.includes(theirs) or theirs.includes(ours)


def installs_wherever(platform_tags: list[str], other_tags: list[str]) -> bool:
    """Whether every machine that accepts one of `other_tags` accepts one of `platform_tags` too."""
    ours = _admitted_by(platform_tags)

    def is_included(theirs: _Admitted) -> bool:
        return any(machines.includes(theirs) for machines in ours)

    return all(map(is_included, _admitted_by(other_tags)))


def share_a_machine(platform_tags: list[str], other_tags: list[str]) -> bool:
    """Whether some machine accepts one of each list of platform tags."""
    theirs = _admitted_by(other_tags)
    return any(ours.meets(other) for ours in _admitted_by(platform_tags) for other in theirs)


def _admitted_by(platform_tags: list[str]) -> list[_Admitted]:
    return [machines for tag in platform_tags for machines in _admitted_by_tag(tag)]


def _admitted_by_tag(tag: str) -> list[_Admitted]:
    platform = parse_platform(tag)
    if platform is None:
        return [_Admitted(tag, arch="")]
    # Installers accept a plain linux_* tag on every Linux, with glibc or musl of any age.
    if platform.system == "windows" or tag.startswith("linux_"):
        return [_Admitted(platform.system, platform.archs[0])]
    if platform.system == "linux":
        return [_Admitted("linux", platform.archs[0], "musl" if platform.musl else "glibc", oldest_system([tag]))]
    return [_Admitted("macos", arch, oldest=oldest_system([tag], arch)) for arch in platform.archs]
