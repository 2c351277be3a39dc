"""`[[split.optional]]`: an extra installs the libraries that only its modules need."""

import pytest
from cutting_kit import output, unpack
from kit import Venv, cli, cli_json, codes, make_wheel, write
from parts_kit import ANSWER, SIZE_RULE, divided, names_of, optional, with_radios

from orchestrator.base.errors import InputError

RULES = optional(am="demo._am", fm="demo._fm")
FM = "import demo._fm; print(demo._fm.answer())"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return with_radios(tmp_path_factory.mktemp("radios"))


@pytest.fixture(scope="module")
def wheels(tmp_path_factory, files):
    return divided(tmp_path_factory.mktemp("parts"), files, RULES)


def installed_libraries(env):
    return {path.name for path in env.site.glob("demo_native*/lib/lib*.so") if path.stat().st_size > 40_000}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_extra_brings_its_own_libraries_and_the_shared_one(tmp_path, wheels, installer):
    env, source = Venv(tmp_path / "env", installer), ["--no-index", "--find-links", wheels[0].parent]
    env.pip("install", *source, "demo")
    assert (env.output(ANSWER), installed_libraries(env)) == ("40", set())
    assert env.output(FM, status=1).endswith('python -m pip install "demo[fm]==1.0"')
    env.pip("install", *source, "demo[fm]==1.0")
    assert (env.output(FM), installed_libraries(env)) == ("43", {"libfm.so", "libaerial.so"})
    assert "demo[am]" in env.output("import demo._am", status=1)


def test_the_parts_are_named_for_their_extras_and_work_each_in_its_own_prefix(tmp_path, wheels):
    assert names_of(wheels) == ["demo", "demo_native", "demo_native_am", "demo_native_am_fm", "demo_native_fm"]
    assert output(FM, *(unpack(tmp_path / str(number), path) for number, path in enumerate(wheels))) == "43"


def test_without_its_extra_a_module_can_be_looked_for_and_tried(tmp_path, wheels):
    required = [path for path in wheels if names_of([path])[0] in ("demo", "demo_native")]
    code = """import importlib.util
print(importlib.util.find_spec("demo._fm") is not None)
try: from demo import _fm
except ImportError as error: print("demo[fm]" in str(error))"""
    assert output(code, unpack(tmp_path, *required)).split() == ["True", "True"]
    assert codes(*required) == set()


def test_a_library_that_another_module_needs_stays_with_it(tmp_path, files):
    wheels = divided(tmp_path, files, optional(fm="demo._fm"))
    site = unpack(tmp_path / "site", *(path for path in wheels if "_fm" not in path.name))
    assert output("import demo._am; print(demo._am.answer())", site) == "42"


def test_extras_go_with_a_size_limit(tmp_path, files):
    wheels = divided(tmp_path, files, SIZE_RULE + optional(radio="demo._am").replace('"]', '", "demo._fm"]'))
    assert {"demo_native_radio", "demo_native_radio_part2"} < set(names_of(wheels))
    assert output(FM, unpack(tmp_path / "site", *wheels)) == "43"


def test_a_module_that_is_absent_or_always_imported_is_refused(tmp_path, files):
    with pytest.raises(InputError, match=r"names demo\._fn, which"):
        divided(tmp_path, files, optional(fm="demo._fn"))
    with pytest.raises(InputError, match="so the project would need the extra `fm`"):
        divided(tmp_path, files | {"demo/__init__.py": "from demo import _fm"}, RULES)
    guarded = "try: from demo import _fm\nexcept ImportError: _fm = None\n"
    wheels = divided(tmp_path, files | {"demo/__init__.py": guarded}, RULES)
    site = unpack(tmp_path / "site", *(path for path in wheels if "_fm" not in path.name))
    assert output("import demo; print(demo._fm)", site) == "None"


def test_verifying_finds_a_module_that_needs_an_extra_unseen(tmp_path, files):
    start = {"demo/__init__.py": "import importlib; importlib.import_module('demo._' + 'mf'[::-1])"}
    recipe = write(tmp_path, {"recipe.toml": f'[project]\nname = "demo"\n{RULES}'}) / "recipe.toml"
    flags = ["--recipe", recipe, "--verify", "--out", tmp_path / "out"]
    assert "without extras" in cli("split", make_wheel(tmp_path, files | start), *flags, status=1).stderr
    cli("split", make_wheel(tmp_path, files), *flags)


def test_a_dry_run_shows_what_each_module_would_save(tmp_path, files):
    savings = cli_json("split", make_wheel(tmp_path, files), "--dry-run")["module_savings"]
    assert {saving["module"]: saving["packed_size"] // 100_000 for saving in savings} == {"demo._am": 1, "demo._fm": 1}
