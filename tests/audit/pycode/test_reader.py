"""What Python code says about libraries and imports: each rule, and the near miss that must not trigger it."""

import random
import re

import pytest
from check_kit import paper_wheel

from orchestrator.audit.pycode.answer import NO, Answer, any_of
from orchestrator.audit.pycode.reader import code_of

pytestmark = pytest.mark.quick

INIT = "demo/__init__.py"
UNPARSABLE = "print 'old syntax'\n"


def code(text, **others):
    return code_of(paper_wheel({INIT: text, **{f"demo/{name}.py": other for name, other in others.items()}}))


def test_an_answer_is_no_truth_value():
    yes, unknown = Answer("yes", "a.py"), Answer("unknown", "b.py")
    assert [any_of(answers) for answers in ([], [NO, unknown, NO], [unknown, yes])] == [NO, unknown, yes]
    assert [yes & yes, yes & unknown, unknown & yes, unknown & NO, NO & yes] == [yes, unknown, unknown, NO, NO]
    with pytest.raises(TypeError):
        bool(unknown)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("CDLL(here + '/libcore.so.1')", "yes"),
        ("CDLL('lib' + 'core' + suffix)", "yes"),
        ("CDLL(f'{here}/LIBCORE.so')", "yes"),
        ("CDLL(f'{a + b}/libcore.so')", "yes"),
        ("ffi.dlopen(b'libcore.so')", "yes"),
        ("from ctypes import CDLL as load\nload('libcore.so')", "yes"),
        (UNPARSABLE + "CDLL('libcore.so')", "unknown"),
        ("exec(\"handle = CDLL('libcore.so')\")", "unknown"),
        (UNPARSABLE + "CDLL('libother.so')", "no"),
        ("CDLL('core.dll')", "no"),
        ("CDLL('libcore_extra.so')", "no"),
        ("CDLL('libhardcore.so', 'core.dll')", "no"),
        ("CDLL(name)  # not 'libcore.so.1'", "no"),
        ("name = 'libcore.so.1'", "no"),
        ("name = 'libcore.so.1'  # for CDLL", "no"),
        ('def load():\n    """Like CDLL("libcore.so.1")."""', "no"),
        ("CDLL(name, 'cannot load libcore.so.1 here')", "no"),
    ],
)
def test_opening(text, truth):
    assert code(text).opens("demo/libcore.so.1") == Answer(truth, "" if truth == "no" else INIT)


def test_a_name_may_be_opened_in_another_module():
    assert code("NAME = 'libcore.so'", load="CDLL(NAME)").opens("demo/libcore.so") == Answer("yes", INIT)
    assert code("NAME = 'core'", load="CDLL(NAME)").opens("demo/libcore.so") == NO
    assert code("NAME = 'libcore.so'", load="# CDLL(NAME)").opens("demo/libcore.so") == NO


def test_a_module_too_large_to_parse_is_unknown():
    padding = "#" * (17 << 20)
    assert code(f"CDLL('libcore.so')\n{padding}").opens("demo/libcore.so").truth == "unknown"


def test_tests_and_generated_code_open_nothing():
    files = dict.fromkeys(["demo/tests/test_core.py", "_demo_split_loader.py"], "CDLL('libcore.so')")
    assert code_of(paper_wheel(files)).opens("demo/libcore.so") == NO


def test_only_the_import_lines_of_a_pth_file_are_code():
    for text, truth in [("../lib\nimport ctypes; ctypes.CDLL('libcore.so')", "yes"), ("CDLL('libcore.so')", "no")]:
        assert code_of(paper_wheel({"demo.pth": text})).opens("demo/libcore.so").truth == truth


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("CDLL(path, os.RTLD_GLOBAL)", "yes"),
        ("from os import RTLD_GLOBAL as mode", "yes"),
        ("mode = getattr(os, 'RTLD_GLOBAL', 0)", "yes"),
        ("mode = vars(os)['RTLD_GLOBAL']", "unknown"),
        (UNPARSABLE + "mode = RTLD_GLOBAL", "unknown"),
        ("# We no longer use RTLD_GLOBAL.", "no"),
        ('"""We no longer use RTLD_GLOBAL."""', "no"),
    ],
)
def test_using(text, truth):
    assert code(text).uses("RTLD_GLOBAL").truth == truth


def test_an_import_by_a_call():
    assert code("__import__('ctypes').CDLL(None)").uses("ctypes").is_certain
    assert code("print('ctypes')").uses("ctypes").truth == "unknown"


def test_a_name_with_a_bracket_has_to_be_called():
    assert code("os.walk(top)").uses("walk(").is_certain
    assert code("walk = 1  # walk(top)").uses("walk(") == NO


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("run(here / 'bin/my-tool')", "yes"),
        ("run('bin\\\\my-tool.exe')", "yes"),
        ("system(\"nice 'my-tool'\")", "unknown"),
        ("run('my-tools')", "no"),
        ("run('My-Tool')", "no"),
        ("run(other)  # not 'my-tool'", "no"),
    ],
)
def test_naming(text, truth):
    assert code(text).names("my-tool").truth == truth


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("glob(here + '/lib/*.DLL')", "unknown"),
        ("[name for name in listdir(here) if name.endswith('.dll')]", "unknown"),
        ("CDLL(f'{here}/{name}.dll')", "unknown"),
        ("CDLL('co%s.dll' % name)", "unknown"),
        ("glob('*.so')", "no"),
        ("glob('*')", "no"),
        ("# glob('*.dll')", "no"),
        ("name.endswith('.dll')", "no"),
        ("glob('*.txt'); CDLL(name + '.dll')", "no"),
        ("print(f'{name}.dll')", "no"),
        ("CDLL(f'cuda{version}.dll')", "no"),
    ],
)
def test_a_computed_name_is_unknown(text, truth):
    assert code(text).computes("demo/lib/core.dll").truth == truth


def test_imports_and_exact_strings():
    for text in ("import demo._core", "from ._core import answer", "from . import (\n    a,\n    _core)"):
        assert code(text).imports("_core").is_certain
    assert code('"""\nimport _core\n"""\nimport _core2').imports("_core") == NO
    assert code("environ['PATH']").by_path[INIT].has_string("PATH").is_certain
    assert code("environ['MANPATH']  # not 'PATH'").by_path[INIT].has_string("PATH") == NO


def test_imports_in_order():
    source = "import os.path\nfrom .. import a\nif x:\n    import_module('.b', __name__)\ndef f():\n    import never"
    steps = code_of(paper_wheel({"demo/sub/c.py": source})).by_path["demo/sub/c.py"].steps("linux")
    certain = ["os", "os.path", "demo", "demo.a"]
    assert [step.imported for step in steps if step.is_certain] == certain
    assert [step.imported for step in steps] == [*certain, "demo", "demo.sub", "demo.sub.b"]


def test_a_cut_wheel_shares_what_was_read_of_its_source():
    wheel = paper_wheel({INIT: "", "demo/other.py": ""})
    assert code_of(wheel).by_path[INIT] is code_of(wheel.without(["demo/other.py"])).by_path[INIT]
    assert code_of(wheel.adding([wheel.files[INIT].rewritten("import os")])).imports("os").is_certain


@pytest.mark.parametrize("seed", range(3))
def test_the_byte_search_hides_no_string_and_comments_add_none(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("ab_.-é1", k=rng.randint(1, 6))) for _ in range(300)]
    literals = [rng.sample(words, 3) for _ in range(10)]
    forms = ["x = {!r}", "x = f'{{a + b}}{}{{c}}'", "def f(x={!r}): pass"]
    texts = ["\n".join(rng.choice(forms).format(word) for word in chosen) for chosen in literals]
    noisy = [f'"""{rng.sample(words, 9)}"""\n{text}  # {rng.sample(words, 9)}' for text in texts]
    reader = code("", **{f"m{number}": text for number, text in enumerate(noisy)})
    spelled = " ".join(word for chosen in literals for word in chosen)
    expected = ["yes" if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", spelled) else "no" for word in words]
    assert [reader.names(word).truth for word in words] == expected
    assert {"yes", "no"} == set(expected)


def test_files_with_the_same_bytes_answer_for_their_own_paths():
    text = "CDLL('libcore.so')"
    files = ("one/a.py", "two/b.py", "start.pth")
    # All three stay alive, and so could share what was read.
    codes = [code_of(paper_wheel({path: text})) for path in files]
    assert [one.opens("libcore.so") for one in codes] == [Answer("yes", "one/a.py"), Answer("yes", "two/b.py"), NO]
