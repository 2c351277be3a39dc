"""`headers`: macros that sources define again."""

import json

import pytest
from kit import cli, make_wheel, split, write

HEADER = "#pragma once\n#define DISPATCH(type, body) body\n#define SIZE 4\n"
INCLUDE = "#include <base/dispatch.h>\n"


@pytest.fixture
def clashes(tmp_path):
    wheel = make_wheel(tmp_path, {"base/include/base/dispatch.h": HEADER}, "base", tag="py3-none-any")

    def check(code, *flags, name="a.cpp"):
        source = write(tmp_path, {name: code}) / name
        done = cli("headers", source, "--against", wheel, "--json", *flags, status=None)
        errors = [finding for finding in json.loads(done.stdout)["findings"] if finding["severity"] == "error"]
        assert done.returncode == bool(errors), done.stderr
        return errors

    return check


@pytest.mark.parametrize("name", ["a.c", "a.cpp", "a.cu"])
def test_a_clash_has_both_places_and_the_fix(clashes, name):
    (finding,) = clashes(f"{INCLUDE}\n#define DISPATCH(body) body\n", name=name)
    assert (finding["code"], finding["symbol"]) == ("macro-redefined", "DISPATCH")
    assert finding["message"].endswith(f"{name}:3 defines DISPATCH differently from base/include/base/dispatch.h:2.")
    assert "`#undef DISPATCH`" in finding["hint"]


@pytest.mark.parametrize(
    "code",
    [
        "#undef SIZE\n#define SIZE 5",
        "#ifndef SIZE\n#define SIZE 5\n#endif",
        "#define   SIZE /* same */ 4",
        "#if 0\n#define SIZE 5\n#endif",
        "// #define SIZE 5",
        "#include <absent.h>",
    ],
)
def test_what_is_no_clash(clashes, code):
    assert clashes(f"{INCLUDE}{code}\n") == []


@pytest.mark.parametrize("moved", ["", "include/"])
def test_a_pairs_headers_are_found_from_its_other_wheel(tmp_path, demo_files, moved):
    wheel = make_wheel(tmp_path, {**demo_files, "demo/include/base/dispatch.h": HEADER})
    write(tmp_path, {"r.toml": f'[project]\nname = "demo"\n[split]\nmove = ["{moved}"]'})
    other = split(wheel, tmp_path / "out", "--recipe", tmp_path / "r.toml")[bool(moved)]
    source = write(tmp_path, {"a.c": f"{INCLUDE}#define SIZE 5\n"}) / "a.c"
    assert "defines SIZE differently" in cli("headers", source, "--against", other, status=1).stdout


def test_a_definition_before_the_header_clashes_too(clashes):
    assert [finding["symbol"] for finding in clashes(f"#define SIZE 5\n{INCLUDE}")] == ["SIZE"]


def test_flags_from_the_command_line_and_from_a_database(clashes, tmp_path):
    code = f"{INCLUDE}#ifdef BIG\n#define SIZE 5\n#endif\n"
    assert not clashes(code)
    assert clashes(code, "-DBIG")
    assert clashes(code, "--", "-D", "BIG")
    assert "Remove the flag" in clashes(code, "-DSIZE=5")[0]["hint"]
    for command in ("c++ -D BIG -MD -MF a.d -o a.o", "c++ @flags", "nvcc --options-file flags", "cl.exe /DBIG"):
        entry = {"directory": str(tmp_path), "file": "a.cpp", "command": f"{command} -c a.cpp"}
        write(tmp_path, {"db/compile_commands.json": json.dumps([entry]), "flags": "-DBIG\n"})
        assert clashes(code, "--compile-commands", tmp_path / "db")
    assert not list(tmp_path.glob("a.[do]"))
