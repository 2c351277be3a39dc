"""True platform tags."""

from collections.abc import Sequence

from orchestrator.audit.linkage.system import Policy, beyond_policy, policies
from orchestrator.base.errors import BuildError, InputError
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.platforms import Platform, oldest_system, parse_platform

_WINDOWS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}
_MACOS: dict[tuple[str, ...], str] = {("aarch64",): "arm64", ("x86_64",): "x86_64"}
_FIRST_ARM_MACOS = (11, 0)


def concrete_tags(wheel: Wheel) -> list[str]:
    """Return its own tags. For a wheel that wrongly claims any platform, the plainest that fit its libraries."""
    platform = wheel.platform
    if wheel.platform_tags != ["any"] or platform is None:
        return wheel.platform_tags
    if platform.system == "windows":
        return [_WINDOWS[platform.archs[0]]]
    if platform.system == "macos":
        return [f"macosx_11_0_{_MACOS.get(platform.archs, 'universal2')}"]
    return [_musllinux(platform) if platform.musl else f"linux_{platform.archs[0]}"]


def true_tags(wheel: Wheel, limit: str | None, partner_tags: Sequence[str] = ()) -> list[str]:
    """Return the oldest systems on which the wheel runs, and none on which its partner does not.

    `limit` is the newest tag allowed. Raise InputError if it is for another platform, and BuildError if it is exceeded.
    """
    platform = wheel.platform
    if platform is None:
        return list(partner_tags) or wheel.platform_tags
    is_musl = platform.musl or has_only_musl_binaries(wheel) or any(tag.startswith("musl") for tag in partner_tags)
    if limit:
        _check_limit(limit, platform._replace(musl=is_musl))
    if platform.system == "macos":
        return _macos_tags(wheel, limit, partner_tags)
    if platform.system == "windows" or (limit and not limit.startswith("manylinux")):
        return [limit] if limit else concrete_tags(wheel)
    if is_musl:
        return [_musllinux(platform)]
    return _manylinux_tags(wheel, platform, limit, partner_tags)


def has_only_musl_binaries(wheel: Wheel) -> bool:
    """Some wheels carry a build of a helper for each C library, so one musl binary says nothing."""
    return {binary.c_library for binary in wheel.binaries.values()} - {None} == {"musl"}


def _musllinux(platform: Platform) -> str:
    return f"musllinux_1_2_{platform.archs[0]}"


def _check_limit(limit: str, platform: Platform) -> None:
    wanted = parse_platform(limit)
    # A binary that needs no C library suits either, so only manylinux on musl is a contradiction.
    fits = wanted and wanted._replace(musl=platform.musl).overlaps(platform)
    if not fits or (platform.musl and limit.startswith("manylinux")):
        raise InputError(f"--plat {limit} is not a tag for {platform}.", "Give a tag of the wheel's platform.")


def _macos_tags(wheel: Wheel, limit: str | None, partner_tags: Sequence[str]) -> list[str]:
    tags = [limit] if limit else concrete_tags(wheel)
    needed = _oldest_macos(wheel)
    if partner_tags:
        needed = max(needed, oldest_system(partner_tags))
    if limit and needed > max(oldest_system(tags), _FIRST_ARM_MACOS if limit.endswith("arm64") else ()):
        hint = "Build with an older MACOSX_DEPLOYMENT_TARGET, or allow a newer --plat."
        raise BuildError(f"{wheel.name} exceeds {limit}: it needs macOS {needed[0]}.{needed[1]}.", hint)
    return sorted({_no_older_than(tag, needed) for tag in tags})


def _oldest_macos(wheel: Wheel) -> tuple[int, ...]:
    versions = []
    for binary in wheel.binaries.values():
        for part in binary.slices:
            # No Arm Mac runs an older system, so this says nothing about a universal wheel's Intel half.
            if part.arch != "aarch64" or part.oldest_macos > _FIRST_ARM_MACOS:
                versions.append(part.oldest_macos)
    return max(versions, default=())


def _no_older_than(tag: str, version: tuple[int, ...]) -> str:
    if oldest_system([tag]) >= version:
        return tag
    major, minor = version
    # From macOS 11 on, installers know only tags whose minor version is 0.
    if major >= _FIRST_ARM_MACOS[0] and minor:
        major, minor = major + 1, 0
    return f"macosx_{major}_{minor}_{tag.split('_', 3)[3]}"


def _manylinux_tags(wheel: Wheel, platform: Platform, limit: str | None, partner_tags: Sequence[str]) -> list[str]:
    levels = _levels_up_to(limit, platform)
    partner_level = next((index for index, level in enumerate(levels) if set(level.tags) & set(partner_tags)), 0)
    for level in levels[partner_level:]:
        if not beyond_policy(wheel.binaries.values(), level, platform):
            return sorted({*level.tags, limit}) if limit else sorted(level.tags)
    if not limit:
        return concrete_tags(wheel)
    lines = ""
    for path, binary in wheel.binaries.items():
        excess = beyond_policy([binary], levels[-1], platform)
        if excess:
            lines += f"\n  {path} needs {', '.join(excess)}"
    hint = "Build inside that manylinux image, or allow a newer --plat."
    raise BuildError(f"{wheel.name} exceeds {limit}:{lines}", hint)


def _levels_up_to(limit: str | None, platform: Platform) -> Sequence[Policy]:
    levels = policies(platform)
    if not limit:
        return levels
    for index, level in enumerate(levels):
        if limit in level.tags:
            return levels[: index + 1]
    known = ", ".join(level.tags[0] for level in levels)
    raise InputError(f"--plat {limit} is not a known manylinux level.", f"Choose from: {known}.")
