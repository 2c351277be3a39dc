"""Recipes, variants, option rules and `plan`."""

import pytest
from kit import cli, cli_json, write

from orchestrator.base.errors import InputError
from orchestrator.recipe.loading import load_recipe
from orchestrator.recipe.variants import is_on

MATRIX = """[project]
name = "demo"
[native]
env = { BUILD_PYTHON = "0" }
[python]
env = { BUILD_PYTHON = "1" }
[options.USE_DEPLOY]
requires = ["BUILD_PYTHON"]
conflicts = ["USE_TINY"]
[variants.linux-cuda]
[variants.libtorch-linux-cuda]
phases = ["native"]
[[overrides]]
select = "linux-cuda*"
phase = "python"
env = { USE_DEPLOY = "ON" }
"""


@pytest.fixture
def source(tmp_path):
    return lambda text=MATRIX: write(tmp_path, {"split-build.toml": text})


def test_plan_covers_every_variant_with_the_protocols_flags(source):
    jobs = cli_json("plan", source(), "--python", "3.12", "--python", "3.13")["jobs"]
    assert [job["name"] for job in jobs] == [
        "linux-cuda/native",
        "linux-cuda/python/3.12",
        "linux-cuda/python/3.13",
        "libtorch-linux-cuda/native",
    ]
    names = ["BUILD_LIBTORCH_WHL", "BUILD_PYTHON_ONLY", "USE_DEPLOY", "LIBTORCH_LIB_PATH"]
    assert [[job["env"].get(name) for name in names] for job in jobs[:2]] == [
        ["1", "0", None, None],
        ["0", "1", "ON", "{libraries}"],
    ]


def test_a_rule_broken_from_the_shell_names_every_place(source):
    error = cli("plan", source(), env={"USE_TINY": "yes"}, status=2).stderr
    assert 'variant linux-cuda, python phase: USE_DEPLOY=ON (set by overrides[0] (select = "linux-cuda*"))' in error
    assert "conflicts with USE_TINY, but USE_TINY=yes (set by the shell)" in error
    assert (
        "libtorch-linux-cuda, native"
        in cli_json("plan", source(), env={"USE_DEPLOY": "2"}, status=2)["error"]["message"]
    )


def test_a_dependent_option_turns_off_visibly(source):
    folder = source(MATRIX.replace("conflicts", "dependent = true\nconflicts"))
    states = cli_json("plan", folder, "--option", "USE_DEPLOY", env={"USE_DEPLOY": "1"})["states"]
    assert [state["on"] for state in states] == [False, True, False]
    assert "dependent rule" in states[0]["origin"]
    assert "Did you mean `USE_DEPLOY`" in cli("plan", folder, "--option", "USE_DEPLOI", status=2).stderr


@pytest.mark.quick
def test_cmakes_spellings():
    assert all(map(is_on, ["1", "on", "Yes", "TRUE", "y", "2", "0.5", "anything"]))
    assert not any(map(is_on, ["0", "off", "No", "FALSE", "n", "", "ignore", "NOTFOUND", "X-NOTFOUND", "0.0"]))


def test_against_shows_the_jobs_that_an_edit_reaches(source, tmp_path):
    write(tmp_path, {"old.toml": MATRIX})
    edited = source(MATRIX + '[[overrides]]\nselect = "linux-*"\nphase = "native"\nenv = { X = true }\n')
    assert cli_json("plan", edited, "--against", tmp_path / "old.toml", "--python", "3.12")["reached"] == [
        {"job": "linux-cuda/native", "changes": ["X: (unset) -> 1"]},
        {"job": "linux-cuda/python/3.12", "changes": ["its native wheel changes"]},
    ]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("phases", "phase", ":12: unknown key `variants.libtorch-linux-cuda.phase`.\nhint: Did you mean `phases`?"),
        ("[native]", "[nativ]", ":3: unknown key `nativ`.\nhint: Did you mean `native`?"),
        ('["BUILD_PYTHON"]', '"BUILD_PYTHON"', "requires`: Expected `array`, got `str`"),
        ('"linux-cuda*"', '"cuda*"', "('cuda*') matches no variant"),
        ('name = "demo"', "", "missing key `name`"),
        ('"demo"', '"demo', "is not valid TOML"),
        ("[project]", "schema = 2\n[project]", "newer split-build"),
        ("[python]", '[native.cmake]\nsource = "../lib"\n[python]', "leads outside the source tree"),
        ("[python]", "[native.cmake]\n[native.meson]\n[python]", "has more than one of"),
        ("[python]", '[split]\ngpu-arch = ["fast"]\n[python]', "fast"),
        ("variants.linux-cuda", 'variants."../x"', "cannot name a variant"),
    ],
)
def test_a_wrong_recipe_says_where(source, old, new, message):
    with pytest.raises(InputError) as caught:
        load_recipe(source(MATRIX.replace(old, new)) / "split-build.toml")
    assert message in f"{caught.value.message}\nhint: {caught.value.hint}"


def test_where_recipes_are_found(tmp_path):
    def variants(*flags):
        return {job["variant"] for job in cli_json("plan", tmp_path, *flags)["jobs"]}

    assert "split-build init" in cli("plan", tmp_path, status=2).stderr
    write(tmp_path, {"setup.py": 'setup(name="minitorch")'})
    assert variants() == {"cpu", "cpu-deploy"}
    write(tmp_path, {"pyproject.toml": '[project]\nname = "x"\n[tool.split-build.variants.from-pyproject]'})
    assert variants() == {"from-pyproject"}
    write(tmp_path, {"split-build.toml": '[project]\nname = "x"\n[variants.from-file]'})
    assert variants() == {"from-file"}
    assert variants("--recipe", "pytorch") == {"default"}


def test_no_view_of_a_plan_shows_a_secret(source, tmp_path):
    write(tmp_path, {"old.toml": MATRIX})
    folder = source(MATRIX.replace('USE_DEPLOY = "ON"', 'API_TOKEN = "hunter2secret"'))
    for flags in ([], ["--json"], ["--against", tmp_path / "old.toml"], ["--option", "API_TOKEN"]):
        shown = cli("plan", folder, *flags).stdout
        assert "API_TOKEN" in shown
        assert "hunter2" not in shown


def test_wrong_usage_is_one_json_document_too():
    assert "unrecognized" in cli_json("plan", "--nonsense", status=2)["error"]["message"]
