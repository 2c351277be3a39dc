"""What `split` and `check` say about mistakes that would otherwise pass in silence."""

import pytest
from kit import cli, cli_json, findings, make_wheel, split


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ('keep = ["libcore.so"]', ["unused-globs"]),
        ('move = ["libcore.so.*", "core.dll"]', []),
        ('move = ["/demo/version.py"]', ["module-moved"]),
        ('move = ["/demo/share/"]', []),
    ],
)
def test_mistakes_in_a_recipe(tmp_path, demo_files, rules, expected, flags):
    wheel = make_wheel(tmp_path, {**demo_files, "demo/version.py": "", "demo/share/script.py": ""})
    (tmp_path / "recipe.toml").write_text(f'[project]\nname = "demo"\n[split]\n{rules}\n')
    result = cli_json("split", wheel, "--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "out", *flags)
    assert [item["code"] for item in result["findings"] if item["code"] in ("unused-globs", "module-moved")] == expected


def test_a_thin_wheel_alone_is_not_taken_for_complete(tmp_path, demo):
    native, thin = split(demo, tmp_path / "out")
    (note,) = [item for item in findings(thin) if item["code"] == "not-checked"]
    assert "demo-native 1.0, which was not given" in note["message"]
    assert "not-checked" not in [item["code"] for item in findings(native, thin)]


def test_the_next_command_asks_for_the_wheels_that_stayed_whole(tmp_path, demo):
    assert "THE_OTHER_WHEELS" not in cli("split", demo, "--out", tmp_path / "out").stdout
    make_wheel(demo.parent, {"demo/__init__.py": ""}, tag="cp311-cp311-win_amd64")
    assert "THE_OTHER_WHEELS --out upload" in cli("split", demo, "--out", tmp_path / "out").stdout
