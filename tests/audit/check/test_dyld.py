"""What dyld refuses in load commands. Nothing here runs macOS, so the files are real and the verdicts are static."""

import struct

import pytest
from check_kit import MACOS_TAG, found, paper_module, paper_wheel, verdicts
from kit import compile_to, make_wheel, require

from orchestrator.formats.binaries.model import LoadCommands, Segment

UUID, ID_DYLIB = 0x1B, 0x0D
ERROR, WARNING = {("error", "not-loadable")}, {("warning", "not-loadable")}
TEXT = Segment("__TEXT", range(100), range(100), 5, 0)
DATA = Segment("__DATA_CONST", range(100, 200), range(100, 200), 3, 0x10)
LINKEDIT = Segment("__LINKEDIT", range(200, 300), range(200, 300), 1, 0)
SOUND = LoadCommands(is_dylib=False, kinds=(UUID,), segments=(TEXT, DATA, LINKEDIT), platforms=(1,), sdk=(26, 0))
SYSTEM = "/usr/lib/libSystem.B.dylib"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("changes", "needs", "expected"),
    [
        ({}, [SYSTEM], set()),
        ({}, [SYSTEM, SYSTEM], ERROR),
        ({"sdk": (14, 0)}, [SYSTEM, SYSTEM], WARNING),
        ({}, [], ERROR),
        ({"sdk": (14, 0)}, [], set()),
        ({"kinds": ()}, [SYSTEM], ERROR),
        ({"kinds": (), "sdk": (11, 0)}, [SYSTEM], set()),
        ({"kinds": (UUID, UUID)}, [SYSTEM], ERROR),
        ({"kinds": (UUID, ID_DYLIB)}, [SYSTEM], ERROR),
        ({"is_dylib": True}, [SYSTEM], ERROR),
        ({"kinds": (UUID, 0x80000077)}, [SYSTEM], ERROR),
        ({"kinds": (UUID, 0x77)}, [SYSTEM], set()),
        ({"platforms": (2,)}, [SYSTEM], ERROR),
        ({"segments": (DATA, TEXT, LINKEDIT)}, [SYSTEM], ERROR),
        ({"segments": (TEXT, DATA._replace(in_file=range(50, 150)), LINKEDIT)}, [SYSTEM], ERROR),
        ({"segments": (TEXT, DATA._replace(flags=0), LINKEDIT)}, [SYSTEM], ERROR),
        ({"segments": (TEXT._replace(protection=7), DATA, LINKEDIT)}, [SYSTEM], ERROR),
    ],
)
def test_each_rule_and_the_sdk_from_which_it_holds(changes, needs, expected):
    module = paper_module(needs, format="macho", arch="aarch64", load_commands=SOUND._replace(**changes))
    assert verdicts(paper_wheel({"demo/_C.so": module}, MACOS_TAG)) == expected


def test_the_faults_are_read_from_real_files(tmp_path):
    require("clang", "ld64.lld-14")

    def bundle(*flags, target="x86_64-apple-macos12"):
        linker = ["clang", "-target", target, "-fuse-ld=lld", "-nostdlib", "-bundle"]
        return compile_to(tmp_path / "_C.so", "int PyInit__C(void) { return 0; }", *flags, compiler=linker).read_bytes()

    def messages(data):
        wheel = make_wheel(tmp_path, {"demo/_C.so": data}, tag="cp311-cp311-macosx_12_0_x86_64")
        return " ".join(finding.message for finding in found(wheel))

    sound = bundle("-Wl,-rpath,@loader_path/a,-rpath,@loader_path/b")
    assert messages(sound) == ""
    assert "duplicate LC_RPATH, @loader_path/a" in messages(sound.replace(b"@loader_path/b", b"@loader_path/a"))
    assert "no LC_UUID" in messages(sound.replace(struct.pack("<2I", UUID, 24), struct.pack("<2I", 0x77, 24)))
    assert "another of Apple's systems" in messages(bundle(target="x86_64-apple-ios14-simulator"))
