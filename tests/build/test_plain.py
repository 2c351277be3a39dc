"""A whole build gives what `uv build --wheel` gives in the user's folder."""

import sys

import pytest
from kit import append, cli, commit, contents, edit, git, make_wheel, run, write
from uv import find_uv_bin

BACKEND = """import base64, hashlib, os, subprocess, zipfile
def git(*words): return subprocess.check_output(["git", *words], text=True)
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, info = "gadget-1.0-py3-none-any.whl", "gadget-1.0.dist-info/"
    files = {
        "gadget.py": f"SEEN = {SEEN!r}",
        info + "METADATA": "Metadata-Version: 2.4\\nName: gadget\\nVersion: 1.0\\n",
        info + "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    rows = [f"{path},sha256={digest(text)},{len(text)}\\n" for path, text in files.items()]
    with zipfile.ZipFile(folder + "/" + name, "w") as archive:
        for path, text in {**files, info + "RECORD": "".join(rows) + info + "RECORD,,\\n"}.items():
            archive.writestr(path, text)
    return name
"""


def project(folder, expression, requires=(), settings=""):
    """Its one module holds what the expression gives in the backend."""
    system = f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    pyproject = f'{system}[project]\nname = "gadget"\nversion = "1.0"\n{settings}'
    return write(
        folder, {"pyproject.toml": pyproject, "backend.py": BACKEND.replace("{SEEN!r}", f"{{({expression})!r}}")}
    )


def seen_by_ours(source, out, **options):
    cli("all", source, "--no-verify", "--out", out, **options)
    return contents(next(out.glob("*.whl")))["gadget.py"].decode()


def seen_by_both(source, tmp_path, **options):
    ours = seen_by_ours(source, tmp_path / "ours", **options)
    run(
        find_uv_bin(),
        "build",
        "--wheel",
        "--python",
        sys.executable,
        "--out-dir",
        tmp_path / "uv",
        cwd=source,
        **options,
    )
    assert ours == contents(next((tmp_path / "uv").glob("*.whl")))["gadget.py"].decode()
    return ours


def generators(folder):
    for version in (1, 2):
        make_wheel(folder, {"generator.py": f"VALUE = {version}"}, "generator", f"{version}.0", "py3-none-any")
    return {"UV_FIND_LINKS": str(folder)}


def test_the_repository_git_ignored_files_and_every_variable(tmp_path):
    top = write(tmp_path / "top", {"core/core.c": "first", ".gitignore": "*.mo"})
    seen = "open('../core/core.c').read(), open('de.mo').read(), git('describe', '--tags', '--dirty'), git('ls-files')"
    source = project(
        top / "python", f"{seen}, os.environ['GAD' + 'GET'], os.stat('de.mo').st_mtime, os.getenv('VIRTUAL_ENV') > ''"
    )
    commit(top, "v2.5")
    write(source, {"de.mo": "made"})
    env = {"GADGET": "${out} {out}"}
    assert "v2.5\\n" in seen_by_both(source, tmp_path, env=env)
    write(top, {"core/core.c": "second", "python/new": ""})
    git(source, "add", "new")
    assert "v2.5-dirty" in seen_by_both(source, tmp_path, env=env)


def test_what_a_build_left_is_gone_for_the_next(tmp_path):
    source = project(tmp_path / "source", "sorted(os.listdir()), open('backend.py', 'a').write('#'), os.mkdir('made')")
    assert seen_by_ours(source, tmp_path / "out") == seen_by_ours(source, tmp_path / "out")
    assert not (source / "made").exists()


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ("", 2),
        ('[tool.uv]\nbuild-constraint-dependencies = ["generator<2"]', 1),
        ('[tool.uv.sources]\ngenerator = { path = "../links/generator-1.0-py3-none-any.whl" }', 1),
        (
            '[tool.uv.sources]\ngenerator = { index = "old" }\n'
            '[[tool.uv.index]]\nname = "old"\nurl = "../old"\nexplicit = true\nformat = "flat"',
            1,
        ),
    ],
)
def test_uvs_settings_choose_the_build_requirements(tmp_path, settings, value):
    make_wheel(tmp_path / "old", {"generator.py": "VALUE = 1"}, "generator", "1.0", "py3-none-any")
    source = project(tmp_path / "source", "__import__('generator').VALUE", ["generator>=1.0,<=2.0"], settings)
    env = generators(tmp_path / "links") | {"UV_OFFLINE": "1"}
    assert seen_by_both(source, tmp_path, env=env) == f"SEEN = {value}"


def test_a_workspaces_member_is_built_from_the_copy(tmp_path):
    root = '[tool.uv.workspace]\nmembers = ["*"]\n[tool.uv.sources]\ngenerator = { workspace = true }\n'
    helper = {"pyproject.toml": '[project]\nname = "generator"\nversion = "9"\n', "generator.py": "VALUE = 9"}
    top = write(tmp_path / "top", {"pyproject.toml": root})
    write(top / "helper", helper)
    source = project(top / "main", "__import__('generator').VALUE", ["generator"])
    commit(top)
    assert seen_by_ours(source, tmp_path / "out") == "SEEN = 9"
    assert git(top, "status", "--porcelain") == ""
    seen_by_both(source, tmp_path)


def test_config_settings_of_uv_and_of_the_recipe(tmp_path):
    source = project(tmp_path / "source", "config_settings", settings='[tool.uv]\nconfig-settings = { a = "b" }')
    assert "'a': 'b'" in seen_by_both(source, tmp_path)
    append(
        source / "pyproject.toml",
        '\n[tool.split-build]\nbuild.mode = "whole"\nsplit.relocate = "auto"\npython.config-settings.a = "${prefix}"',
    )
    assert "'a': '${prefix}'" in seen_by_ours(source, tmp_path / "out")


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT"])
def test_an_edited_constraint_builds_the_native_wheel_again(plain, tmp_path, variable):
    edit(plain.recipe, "[native]\nisolated = false", '[native]\nrequires = ["generator"]')
    env = generators(tmp_path / "links") | {variable: str(tmp_path / "caps.txt"), "UV_OFFLINE": "1"}
    write(tmp_path, {"caps.txt": "-c more.txt", "more.txt": ""})
    plain("native", env=env)
    assert plain.origins("native", env=env) == ["cached"]
    write(tmp_path, {"more.txt": "generator<2"})
    assert "the settings for build requirements changed" in plain("native", env=env).stderr
    assert next(plain.cache.glob("trees/*/*/native.env/lib/*/site-packages/generator.py")).read_text() == "VALUE = 1"


@pytest.mark.quick
def test_a_plan_shows_no_variable_that_may_have_nothing_to_do_with_the_build(tmp_path):
    source = project(tmp_path / "source", "1")
    shown = cli("plan", source, env={"COMPANY_DSN": "hunter2", "CFLAGS": "-O1"}).stdout
    assert "CFLAGS=-O1" in shown and "every other variable" in shown and "hunter2" not in shown


@pytest.mark.quick
def test_a_recipe_that_asks_for_two_phases_by_default_stops_before_building(tmp_path):
    source = project(tmp_path / "source", "1")
    write(source, {"split-build.toml": '[project]\nname = "gadget"\n[verify]\nrequires = ["pytest"]\n'})
    assert 'mode = "whole"' in cli("all", source, "--cache-dir", tmp_path / "cache", status=1).stderr
    assert not list((tmp_path / "cache").rglob("*.log"))


def test_uvs_extra_build_dependencies_for_this_project_are_there(tmp_path):
    generators(tmp_path / "links")
    extra = 'extra-build-dependencies = { Gadget = ["generator==1.0"], other = ["absent"] }'
    settings = f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path}/links"]\n{extra}\n'
    source = project(tmp_path / "source", "__import__('generator').VALUE", settings=settings)
    assert seen_by_both(source, tmp_path) == "SEEN = 1"
