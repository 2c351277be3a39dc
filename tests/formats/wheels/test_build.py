"""The wheels of one build, and that nothing below the layouts asks which layout it serves."""

import ast
from pathlib import Path

import pytest
from check_kit import paper_wheel

import orchestrator
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.pins import own_pins
from orchestrator.formats.wheels.sets import BuildWheels

pytestmark = pytest.mark.quick

SOURCE = Path(orchestrator.__file__).parent
BELOW_THE_LAYOUTS = "formats audit publish/release publish/index split/finish split/gpu split/repair".split()
# These define stored formats, which record the layout.
STORED_FORMATS = {"formats/wheels/manifest.py", "publish/index/ledger.py"}


def member(name, role, project="demo", **fields):
    fields = {"native_name": "demo-native", "package": "demo_native", **fields}
    return paper_wheel({}, name=name, manifest=Manifest(role=role, project=project, build_id="1", **fields))


def relocated_libraries():
    return member("demo", "thin"), member("demo-native", "native", moved={"demo/a.so": "new/a.so"})


def relocated_bindings():
    fields = {"layout": "bindings", "native_name": "demo", "thin_name": "demo-bindings"}
    return member("demo", "native", **fields), member(
        "demo-bindings", "thin", moved={"demo/a.so": "new/a.so"}, **fields
    )


@pytest.mark.parametrize("pair", [relocated_libraries, relocated_bindings])
def test_both_layouts_give_a_named_wheel_and_those_that_it_pins(pair):
    named, pinned = pair()
    given = [paper_wheel({}, name="other"), pinned, named]
    build = BuildWheels.around(named, given)
    assert build == BuildWheels.around(pinned, given) == BuildWheels(named, [pinned])
    assert list(build) == [named, pinned]
    assert [build.original_path(path) for path in ("new/a.so", "demo/b.so")] == ["demo/a.so", "demo/b.so"]
    assert ([pin.name for pin in own_pins(named)], own_pins(pinned)) == ([pinned.key], [])
    assert not build.lacks_pinned
    assert BuildWheels.around(named).lacks_pinned
    assert BuildWheels.around(pinned) == BuildWheels(None, [pinned])


def test_a_whole_wheel_and_an_extension_are_builds_of_their_own():
    _, native = relocated_libraries()
    whole, extension = paper_wheel({}), member("addon", "thin", project="addon")
    given = [whole, extension, native]
    assert [list(BuildWheels.around(wheel, given)) for wheel in given] == [[whole], [extension], [native]]
    assert not BuildWheels.around(whole, given).lacks_pinned


def asks_for_the_layout(node):
    match node:
        case ast.Attribute(attr="layout" | "relocate" | "thin_name"):
            return True
        case ast.Compare(comparators=[ast.Constant(value="bindings" | "libraries")]):
            return True
    return False


def test_nothing_below_the_layouts_asks_which_one_it_serves():
    paths = [path for package in BELOW_THE_LAYOUTS for path in (SOURCE / package).rglob("*.py")]
    asking = {
        path.relative_to(SOURCE).as_posix()
        for path in paths
        if any(map(asks_for_the_layout, ast.walk(ast.parse(path.read_bytes()))))
    }
    assert asking == STORED_FORMATS
