"""Each of PyPI's upload rules."""

import pytest
from kit import make_wheel
from release_kit import LINUX, sdist

from orchestrator.audit.check.pypi import pypi_findings, sdist_findings
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.formats.wheels.sdist import read_sdist

pytestmark = pytest.mark.quick


def codes(folder, files=None, platform=LINUX, **options):
    wheel = peek_wheel(make_wheel(folder, files or {}, tag=f"py3-none-{platform}", **options))
    return [finding.code for finding in pypi_findings(wheel)]


@pytest.mark.parametrize(
    "platform", ["any", "linux_armv7l", "macosx_10_15_universal2", "macosx_26_0_arm64", "android_24_x86", "win_arm64"]
)
def test_a_platform_that_is_taken(platform, tmp_path):
    assert codes(tmp_path, platform=platform) == []


@pytest.mark.parametrize("platform", ["linux_x86_64", "macosx_14_2_arm64", "freebsd_14_amd64", "musllinux_1_2_ppc64"])
def test_a_platform_that_is_refused(platform, tmp_path):
    assert codes(tmp_path, platform=platform) == ["pypi-platform"]


@pytest.mark.parametrize(
    "headers",
    [
        "Requires-Dist: six @ https://example.com/six.whl",
        "Requires-Dist: six >=>= 1",
        "Requires-Python: >=three",
        "License: MIT\nLicense-Expression: MIT",
        "License-Expression: The MIT licence",
        f"Summary: {'x' * 513}",
        "Summary: One\nSummary: Two",
        "Description-Content-Type: text/html",
        "Classifier: Private :: Do Not Upload",
        "Classifier: Topic :: Widgets",
        "Classifier: Natural Language :: Ukranian",
        "Author-email: Demo <demo at example.com>",
        "Maintainer-email: demo@build.local",
        "Home-page: example.com",
        f"Project-URL: {'x' * 33}, https://example.com",
        "Dynamic: Version",
    ],
)
def test_metadata_that_is_refused(headers, tmp_path):
    assert codes(tmp_path, headers=f"{headers}\n") == ["pypi-metadata"]


def test_ordinary_metadata_is_taken(tmp_path):
    headers = (
        "Author-email: A <a@example.com>, B <b@example.com>\nHome-page: UNKNOWN\nLicense-File: LICENSE\n"
        "Classifier: Programming Language :: C\nProject-URL: Source, https://example.com\n"
    )
    files = {"licenses/LICENSE": "", "entry_points.txt": "[console_scripts]\nDemo = demo:main\ndemo = demo:main\n"}
    assert codes(tmp_path, {f"demo-1.0.dist-info/{name}": text for name, text in files.items()}, headers=headers) == []


def test_names_files_and_archives(tmp_path):
    assert codes(tmp_path, name="De.mo") == ["pypi-file-name"]
    assert codes(tmp_path, version="1.0+cpu") == ["pypi-local-version"]
    assert codes(tmp_path, headers="License-File: LICENSE\n") == ["pypi-license-file"]
    assert codes(tmp_path, {"demo/zeros": bytes(65 << 20)}) == ["pypi-archive"]
    assert codes(tmp_path, {"demo-1.0.dist-info/entry_points.txt": "[gui_scripts]\na/b = c:d\n"}) == ["pypi-metadata"]
    spelled = make_wheel(tmp_path, {}, version="1.0.post1", tag="py3-none-any")
    renamed = spelled.rename(tmp_path / "demo-1.0post1-py3-none-any.whl")
    assert [finding.code for finding in pypi_findings(peek_wheel(renamed))] == ["pypi-file-name"]


def test_a_source_package(tmp_path):
    assert list(sdist_findings(read_sdist(sdist(tmp_path)))) == []
    (finding,) = sdist_findings(read_sdist(sdist(tmp_path, "1.0-1", "My-Demo")))
    assert "my_demo-1.0.post1.tar.gz" in finding.message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"headers": "License-File: a/LICENSE\n", "members": ["demo-1.0/a/LICENSE"]}, []),
        ({"headers": "License-File: LICENSE\n", "members": ["demo-1.0/a/LICENSE"]}, ["pypi-license-file"]),
        ({"headers": "Provides-Dist: other (>=1)\n"}, []),
        ({"headers": "Obsoletes-Dist: not a name!\n"}, ["pypi-metadata"]),
        ({"members": ["elsewhere/file"]}, ["pypi-archive"]),
        ({"version": "1.0+cpu"}, ["pypi-local-version"]),
    ],
)
def test_what_is_refused_in_a_source_package(options, expected, tmp_path):
    assert [finding.code for finding in sdist_findings(read_sdist(sdist(tmp_path, **options)))] == expected
