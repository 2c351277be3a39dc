"""The decisions of `match`."""

import pytest
from check_kit import paper_binary, paper_module, paper_wheel

from orchestrator.audit.check.match import library_stems, summarise, try_candidate

pytestmark = pytest.mark.quick


def base(version, exports, *more_libraries):
    names = ["libcore.so", *more_libraries]
    files = {f"base/{name}": paper_binary(exports=exports, soname=name) for name in names}
    return paper_wheel({**files, "base/_C.so": paper_module(names, search=("$ORIGIN",))}, name="base", version=version)


def match(files, *candidates):
    extension = paper_wheel(files, name="addon", headers="Requires-Dist: base")
    stems = library_stems(candidates)
    return summarise(extension, [try_candidate(extension, [candidate], stems) for candidate in candidates])


def reasons(result):
    return [candidate.reason for candidate in result.candidates]


def test_a_library_from_outside_does_not_count_against_a_candidate():
    module = paper_module(["libcore.so", "libavcodec.so.61"], ["answer", "avcodec_open2"])
    result = match({"addon/_C.so": module}, base("1.0", ["other"]), base("2.0", ["answer"]))
    assert reasons(result) == ["missing symbols: 1", "every symbol resolves"]
    assert result.pin == "base==2.0"
    assert "libavcodec.so.61" in result.findings[-1].message


def test_the_symbols_of_a_plugin_count():
    plugin = paper_binary(["libcore.so", "libavcodec.so.61"], ["core_new", "avcodec_open2"])
    files = {"addon/_C.so": paper_module(), "addon/libdecoder7.so": plugin}
    assert reasons(match(files, base("1.0", ["core_old"]))) == ["missing symbols: 1"]
    assert reasons(match(files, base("2.0", ["core_new"]))) == ["every symbol resolves"]


@pytest.mark.parametrize(("needed", "others"), [("libcore_cuda.so", []), ("libshm.so", ["libshm.so"])])
def test_a_library_of_the_candidates_own_counts(needed, others):
    files = {"addon/_C.so": paper_module(["libcore.so", needed])}
    assert reasons(match(files, base("1.0", []), base("2.0", [], *others)))[0] == "missing libraries: 1"


def test_a_range_leaves_out_the_versions_that_do_not_resolve():
    candidates = [base(version, [symbol]) for version, symbol in [("3", "answer"), ("2", "other"), ("1", "answer")]]
    assert match({"addon/_C.so": paper_module(["libcore.so"], ["answer"])}, *candidates).pin == "base>=1,<=3,!=2"
    assert reasons(match({"addon/_C.so": paper_module()}, candidates[0])) == ["supplies none of its libraries"]
