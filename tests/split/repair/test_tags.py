"""Platform tags are true."""

import pytest
from cutting_kit import binary, described_wheel

from orchestrator import SplitBuildError
from orchestrator.split.repair.tags import true_tags

pytestmark = pytest.mark.quick


def test_a_musl_binary_never_gets_a_manylinux_tag():
    wheel = described_wheel({"demo/liba.so": binary("libc.musl-x86_64.so.1")})
    assert true_tags(wheel, None) == ["musllinux_1_2_x86_64"]
    with pytest.raises(SplitBuildError, match=r"not a tag for linux x86_64 \(musl"):
        true_tags(wheel, "manylinux_2_28_x86_64")


@pytest.mark.parametrize(
    ("tag", "arch", "built_for", "expected"),
    [
        ("any", "aarch64", (14, 0), "macosx_14_0_arm64"),
        ("macosx_10_9_x86_64", "x86_64", (10, 15), "macosx_10_15_x86_64"),
        ("macosx_11_0_arm64", "aarch64", (13, 3), "macosx_14_0_arm64"),
        ("macosx_10_9_universal2", "aarch64", (11, 0), "macosx_10_9_universal2"),
    ],
)
def test_a_macos_tag_is_no_older_than_its_binaries_need(tag, arch, built_for, expected):
    files = {"demo/liba.dylib": binary(format="macho", arch=arch, oldest_macos=built_for)}
    assert true_tags(described_wheel(files, f"py3-none-{tag}"), None) == [expected]


def test_a_thin_wheel_is_promised_on_no_more_than_its_partner():
    wheel = described_wheel({"demo/liba.so": binary()})
    assert true_tags(wheel, None, ["manylinux_2_28_x86_64"]) == ["manylinux_2_28_x86_64"]
