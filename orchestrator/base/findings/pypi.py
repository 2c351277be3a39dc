"""What PyPI refuses.

These are errors under `--for-pypi`.
"""

from orchestrator.base.findings import Kind

PYPI_SIZE = Kind(
    "pypi-size",
    "warning",
    meaning="The file is over 100 MiB, which is the default limit.",
    hint="Split with `--max-size 100MiB`, ask PyPI for a higher limit, or use an index of your own.",
)
PYPI_LOCAL_VERSION = Kind(
    "pypi-local-version",
    "warning",
    meaning="The version has a `+local` label.",
)
PYPI_PLATFORM = Kind(
    "pypi-platform",
    "warning",
    meaning="The wheel has a platform tag that PyPI does not take, such as `linux_x86_64` or `macosx_14_2_arm64`.",
)
PYPI_VARIANT = Kind(
    "pypi-variant",
    "note",
    meaning="The wheel is a variant, as `--gpu-variants` makes them. That format is a draft, which PyPI refuses.",
    hint="Publish the variants on an index of your own. The unpruned wheel can go to PyPI.",
)
PYPI_LICENSE_FILE = Kind(
    "pypi-license-file",
    "warning",
    meaning="The metadata names a `License-File` that the wheel or source package does not hold.",
    hint="Add the file, or remove the line.",
)
PYPI_ARCHIVE = Kind(
    "pypi-archive",
    "warning",
    meaning="The archive has data descriptors, member comments, trailing bytes or a control character in a name, or "
    "it unpacks to more than 64 MiB and 50 times its size. A source package has several top folders.",
    hint="Repack it with `wheel pack`.",
)
PYPI_FILE_NAME = Kind(
    "pypi-file-name",
    "warning",
    meaning="The file's name does not spell the project in lower case with underscores, or the `.dist-info` folder "
    "is spelled differently from it.",
    hint="`release` renames a wheel. Build a source package again with a current backend.",
)
PYPI_METADATA = Kind(
    "pypi-metadata",
    "warning",
    meaning="A field of the metadata is invalid, such as a requirement on a URL or an unknown classifier, or a "
    "script has a name that is not allowed.",
    hint="Correct the project's metadata, and build again.",
)
