"""`--max-size`: every wheel fits, and the parts keep the promises of a pair."""

import pytest
from cutting_kit import READS_DATA, cut, output, unpack
from kit import CP, Venv, cli, cli_json, codes, contents, library, make_wheel, run, split, write
from parts_kit import ANSWER, LIMIT, SIZE_RULE, ballast, chain, divided, names_of
from release_kit import requirements_of

from orchestrator.base.errors import InputError

THREE = ["demo", "demo_native", "demo_native_part2", "demo_native_part3"]
MANYLINUX = f"{CP}-{CP}-manylinux_2_28_x86_64"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return chain(tmp_path_factory.mktemp("chain"))


@pytest.mark.parametrize("kind", ["runpath", "rpath"])
def test_parts_fit_and_load_in_one_prefix_and_each_in_its_own(tmp_path, kind):
    wheels = divided(tmp_path, chain(tmp_path, kind=kind))
    assert names_of(wheels) == THREE
    assert max(path.stat().st_size for path in wheels) <= LIMIT
    assert output(ANSWER, unpack(tmp_path / "one", *wheels)) == "42"
    assert output(ANSWER, *(unpack(tmp_path / f"own-{number}", path) for number, path in enumerate(wheels))) == "42"
    assert codes(*wheels) == set()


def test_a_pair_that_fits_is_as_it_would_be_without_a_limit(tmp_path, files):
    limited = divided(tmp_path, files, 'max-size = "1MB"')
    assert list(map(contents, limited)) == list(map(contents, divided(tmp_path, files, "", "plain")))


def test_the_names_are_listed_and_verify_runs_the_parts(tmp_path, files):
    result = cli_json("split", make_wheel(tmp_path, files), "--max-size", LIMIT, "--verify", "--out", tmp_path / "out")
    (finding,) = (finding for finding in result["findings"] if finding["code"] == "parts-made")
    assert "demo-native, demo-native-part2, demo-native-part3" in finding["message"]
    assert "in one prefix and in two" in result["verified"][0]
    assert "in one prefix and in two" in cli("verify", tmp_path / "out").stdout


def test_a_missing_or_foreign_part_is_named(tmp_path, files):
    wheels = divided(tmp_path, files)
    (second,) = (path for path in wheels if "part2" in path.name)
    rest = [path for path in wheels if path != second]
    message = output(ANSWER, unpack(tmp_path / "lacking", *rest), status=1)
    assert "it is not installed" in message and '"demo-native-part2==1.0"' in message
    assert "demo-native-part2 1.0, which was not given" in cli("check", *rest).stdout
    (foreign,) = (path for path in divided(tmp_path, chain(tmp_path, start=0), out="other") if "part2" in path.name)
    assert "demo-native-part2 1.0 (build" in output(ANSWER, unpack(tmp_path / "mixed", *rest, foreign), status=1)
    assert codes(*rest, foreign)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_upgrades_and_downgrades_while_libraries_change_parts(tmp_path, installer):
    releases = {"1.0": ([1, 1, 1], None), "2.0": ([100, 100, 100], SIZE_RULE), "3.0": ([50, 100, 50], SIZE_RULE)}
    index = tmp_path / "index"
    for version, (sizes, rules) in releases.items():
        files = chain(tmp_path / version, sizes, start=int(version[0]) * 10)
        if rules:
            divided(tmp_path, files, rules, "index", version=version)
        else:
            make_wheel(index, files, version=version)
    assert len(list(index.glob("*-3.0-*"))) == 3
    env = Venv(tmp_path / "env", installer)
    for major in (1, 2, 3, 2, 1, 3):
        env.pip("install", "--no-index", "--find-links", index, f"demo=={major}.0")
        assert env.output(ANSWER) == f"{major}2"


def test_a_library_takes_the_data_that_it_reads_into_its_part(tmp_path, files):
    code = ballast(100, "reader") + READS_DATA.replace("WAY", "/../share/table.dat").replace("answer", "step0")
    reader = library(tmp_path / "libstep0.so", code)
    wheels = divided(tmp_path, files | {"demo/lib/libstep0.so": reader, "demo/share/table.dat": "5"})
    assert output(ANSWER, unpack(tmp_path / "one", *wheels)) == "7"
    assert output(ANSWER, *(unpack(tmp_path / f"own-{number}", path) for number, path in enumerate(wheels))) == "7"


def test_what_no_division_can_help_is_refused_with_its_size(tmp_path, files):
    with pytest.raises(InputError, match=r"libstep1\.so alone needs a wheel of 2\d\d,\d\d\d bytes, over 150,000"):
        divided(tmp_path, chain(tmp_path, [1, 200]))
    with pytest.raises(InputError, match=r"over --max-size 150,000\. Its largest:\n  demo/table\.py, "):
        divided(tmp_path, files | {"demo/table.py": f"'''{ballast(200, 'table').replace(chr(92), '')}'''"})
    assert not list(tmp_path.glob("parts/*"))


def test_flags_that_do_not_go_with_parts_are_refused_by_name(tmp_path, files):
    wheel = make_wheel(tmp_path, files)
    native, _ = split(wheel, tmp_path / "pair")
    for flags in (["--relocate", "bindings"], ["--native-wheel", native]):
        done = cli("split", wheel, "--max-size", LIMIT, *flags, "--out", tmp_path / "out", status=2)
        assert flags[0] in done.stderr and "--max-size" in done.stderr
    assert "is not like 100MiB" in cli("split", wheel, "--max-size", "large", status=2).stderr


def test_auto_takes_the_layout_that_fits(tmp_path, files):
    assert names_of(cut(make_wheel(tmp_path, files), tmp_path / "out", "auto", SIZE_RULE)) == THREE


def test_a_release_whose_platforms_differ_in_parts_has_one_list_of_requirements(tmp_path, files):
    wheels = divided(tmp_path, files, tag=MANYLINUX)
    windows = make_wheel(tmp_path, {"demo/__init__.py": ""}, tag=f"{CP}-{CP}-win_amd64")
    cli("release", *wheels, windows, "--out", tmp_path / "release")
    first, second = (requirements_of(path) for path in (tmp_path / "release").glob("demo-1.0-*.whl"))
    assert first == second and "demo-native-part3==1.0" in str(first)
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = "==3.11.*"\ndependencies = ["demo"]\n'
    app = write(tmp_path / "app", {"pyproject.toml": project.replace("3.11", f"3.{CP[3:]}")})
    run("uv", "sync", "--no-cache", "--no-index", "--find-links", tmp_path / "release", cwd=app)
    assert run(app / ".venv/bin/python", "-c", ANSWER).stdout == "42\n"


def test_publish_keeps_and_retires_the_parts_with_their_version(tmp_path, files):
    index = tmp_path / "index"
    for version in ("1.0", "2.0"):
        wheels = divided(tmp_path, files, out=version, version=version, tag=MANYLINUX)
        cli("publish", *wheels, "--index", index, "--keep", 1)
    assert names_of(index.rglob("*-2.0-*.whl")) == THREE
    assert not list(index.rglob("*-1.0-*.whl"))
    lacking = [path for path in wheels if "part3" not in path.name]
    assert "demo-native-part3" in cli("publish", *lacking, "--index", tmp_path / "other", status=1).stderr
