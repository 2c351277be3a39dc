"""Pairs in both layouts: their forwarders, and which half relies on which."""

import pytest
from check_kit import error_codes, errors, found, paper_binary, paper_module, paper_wheel, verdicts

from orchestrator.formats.wheels.manifest import Manifest

pytestmark = pytest.mark.quick

NATIVE_TAG = "py3-none-manylinux_2_28_x86_64"
CORE = paper_binary(exports=["answer"], soname="libcore.so")
ALIAS = paper_binary(["$ORIGIN/libcore.so"], soname="libcore.so.alias")


def manifest(role, build_id="1", **fields):
    fields = {"native_name": "demo-native", "package": "demo_native", **fields}
    return Manifest(role=role, project="demo", build_id=build_id, **fields)


def forwarder(to):
    return paper_binary(["libcore.so.alias"], soname="libcore.so", search=(f"$ORIGIN/../{to}",))


def libraries_pair(forwarded_to="demo_native", core=CORE):
    files = {"demo_native/libcore.so": core, "demo_native/libcore.so.alias": ALIAS}
    native = paper_wheel(files, NATIVE_TAG, "demo-native", manifest=manifest("native"))
    files = {"demo/libcore.so": forwarder(forwarded_to)}
    return native, paper_wheel(files, headers="Requires-Dist: demo-native==1.0", manifest=manifest("thin"))


def test_a_forwarder_is_neither_a_duplicate_nor_a_fault():
    native, thin = libraries_pair()
    assert found(native, thin) == found(native) == []
    assert [(finding.code, finding.severity) for finding in found(thin)] == [("not-checked", "note")]


def test_a_forwarder_that_leads_nowhere_is_an_error():
    assert [error.file for error in errors(*libraries_pair("elsewhere"))] == ["demo/libcore.so"]


def test_another_package_gets_its_symbols_through_a_forwarder():
    module = paper_module(["libcore.so"], ["answer"], search=("$ORIGIN/../demo",))
    addon = paper_wheel({"addon/_C.so": module}, name="addon", headers="Requires-Dist: demo==1.0")
    assert found(addon, *libraries_pair()) == []
    (error,) = errors(addon, *libraries_pair(core=paper_binary(exports=["another"], soname="libcore.so")))
    assert (error.symbol, error.library) == ("answer", "libcore.so")
    assert "demo-native 1.0" in error.message


def bindings_pair(native_files, thin_files, requires=""):
    fields = {"layout": "bindings", "native_name": "demo", "thin_name": "demo-bindings", "package": "demo_bindings"}
    headers = f"Requires-Dist: demo-bindings==1.0\n{requires}"
    native = paper_wheel(native_files, NATIVE_TAG, headers=headers, manifest=manifest("native", **fields))
    return native, paper_wheel(thin_files, name="demo-bindings", manifest=manifest("thin", **fields))


def test_relocated_bindings_rely_on_the_native_wheel_and_its_code():
    thin_files = {"demo/_C.so": paper_module(["libcore.so"], ["answer"])}
    preload = {"demo/__init__.py": "ctypes.CDLL(here + '/libcore.so')"}
    native, thin = bindings_pair({"demo/libcore.so": CORE, **preload}, thin_files)
    assert found(native, thin) == []
    assert verdicts(thin) == {("note", "not-checked")}
    assert error_codes(*bindings_pair({"demo/libcore.so": CORE}, thin_files)) == {"missing-library"}


def test_relocated_bindings_rely_on_what_the_native_wheel_requires():
    pair = bindings_pair(
        {"demo/__init__.py": "import base._C"}, {"demo/_C.so": paper_module(["libcore.so"])}, "Requires-Dist: base==1.0"
    )
    assert verdicts(*pair) == {("note", "not-checked")}
    files = {"base/libcore.so": CORE, "base/_C.so": paper_module(["libcore.so"], search=("$ORIGIN",))}
    assert found(*pair, paper_wheel(files, name="base")) == []


def test_a_forwarder_of_the_native_wheel_may_lead_to_the_bindings_or_nowhere():
    library = paper_binary(imports=["PyLong_FromLong"], soname="libcore.so")
    thin_files = {"demo_bindings/demo/libcore.so": library, "demo_bindings/demo/libcore.so.alias": ALIAS}
    group = {"_demo_split_groups/1a.alias": paper_binary(["libelsewhere.so"], soname="1a.alias")}
    native, thin = bindings_pair({"demo/libcore.so": forwarder("demo_bindings/demo"), **group}, thin_files)
    assert found(native, thin) == found(native) == []
    assert found(*bindings_pair({"demo/libcore.so": forwarder("demo_bindings/demo")}, {})) == []
    assert error_codes(*bindings_pair({"demo/libcore.so": forwarder("elsewhere")}, thin_files)) == {"missing-library"}


@pytest.mark.parametrize(
    ("platform", "build_id", "are_rivals"),
    [("macosx_11_0_universal2", "2", True), ("macosx_11_0_universal2", "1", False), ("macosx_11_0_x86_64", "2", False)],
)
def test_native_wheels_that_one_mac_accepts_are_rivals(platform, build_id, are_rivals):
    arm = paper_wheel({}, "py3-none-macosx_11_0_arm64", "demo-native", manifest=manifest("native"))
    other = paper_wheel({}, f"py3-none-{platform}", "demo-native", manifest=manifest("native", build_id))
    assert error_codes(arm, other) == ({"wrong-native-wheel"} if are_rivals else set())
