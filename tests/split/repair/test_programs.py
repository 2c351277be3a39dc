"""Programs on either side of a pair."""

import pytest
from kit import Venv, cli, codes, compile_to, contents, make_wheel, pair_in, run, split

MAIN = "int answer(void); int main(int count, char **words) { return answer() + count; }"


@pytest.fixture
def pair(tmp_path, demo_files):
    core = demo_files["demo/lib/libcore.so.1"]
    program = compile_to(tmp_path / "tool", MAIN, needs=[core], rpath="/build/lib")
    native = make_wheel(tmp_path, {"demo/lib/libcore.so.1": core}, "demo_native", tag="py3-none-any")
    thin = {path: content for path, content in demo_files.items() if "libcore" not in path}
    thin |= {"demo/bin/my $tool": program, "demo-1.0.data/scripts/tool": program}
    cli("repair", native, make_wheel(tmp_path, thin), "--out", tmp_path / "out")
    return pair_in(tmp_path / "out")


def test_they_run_in_one_prefix_and_in_two(pair, tmp_path):
    assert codes(*pair, severity=None) == set()
    calls = "import demo, subprocess; print(subprocess.call([demo.__path__[0] + '/bin/my $tool', 'a b']))"
    for venv in (Venv(tmp_path / "one").install(*pair), Venv(tmp_path / "two").install_apart(*pair)):
        assert venv.output(calls) == "44"
        run(venv.path / "bin/tool", status=43)
        run(venv.site / "demo/bin/my $tool", status=43, env={"PATH": str(venv.path / "bin")})


def test_a_program_that_moved_still_runs_from_its_old_path(tmp_path, demo_files):
    program = compile_to(tmp_path / "tool", MAIN, needs=[demo_files["demo/lib/libcore.so.1"]], rpath="$ORIGIN/../lib")
    native, thin = split(make_wheel(tmp_path, demo_files | {"demo/bin/it's $here": program}), tmp_path / "out")
    assert contents(native)["demo_native/bin/it's $here"] == program.read_bytes()
    calls = """import demo, subprocess; print(subprocess.call([demo.__path__[0] + "/bin/it's $here", 'a b']))"""
    one, two = Venv(tmp_path / "one").install(native, thin), Venv(tmp_path / "two").install_apart(native, thin)
    for venv in (one, two):
        assert venv.output(calls, env={"PATH": "/none"}) == "44"
        run(venv.site / "demo/bin/it's $here", status=43, env={"PATH": str(venv.path / "bin")})
    (tmp_path / "link").symlink_to(one.site / "demo/bin/it's $here")
    run(tmp_path / "link", status=43)
