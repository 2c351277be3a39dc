"""Reading what Python code says about libraries and imports."""

import random

import pytest
from check_kit import paper_wheel

from orchestrator.linkage.import_order import ImportOrder
from orchestrator.linkage.sources import PythonSources

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("code", "opens"),
    [
        ("CDLL(here + '/libcore.so.1')", True),
        ("CDLL('lib' + 'core' + suffix)", True),
        ("CDLL(f'{here}/LIBCORE.so')", True),
        ("print 'old syntax'; CDLL('libcore.so')", True),
        ("CDLL('core.dll')", False),
        ("CDLL('libcore_extra.so')", False),
        ("CDLL(name)  # not libcore.so.1", False),
        ("name = 'libcore.so.1'", False),
    ],
)
def test_opening(code, opens):
    sources = PythonSources(paper_wheel({"demo/__init__.py": code}))
    assert sources.opening("demo/libcore.so.1") == ("demo/__init__.py" if opens else None)


def test_tests_and_generated_code_open_nothing():
    files = dict.fromkeys(["demo/tests/test_core.py", "_demo_split_loader.py"], "CDLL('libcore.so')")
    assert PythonSources(paper_wheel(files)).openers == []


def test_the_index_answers_as_a_plain_search_does():
    rng = random.Random(0)
    words = ["".join(rng.choices("ab_.-é1", k=rng.randint(1, 5))) for _ in range(300)]
    files = {f"demo/m{number}.py": f"names = {rng.sample(words, 5)}" for number in range(30)}
    wheel = paper_wheel(files)
    indexed = PythonSources(wheel)
    answers = [indexed.naming(word) for word in words]
    assert answers == [PythonSources(wheel).naming(word) for word in words]
    assert all(indexed.naming(word) for word in indexed.strings_of("demo/m0.py"))
    assert None in answers


def test_import_order():
    files = {
        "demo/__init__.py": "import os\nfrom . import a\nimport demo.sub.late",
        "demo/a.py": "from .sub._first import thing\nimport demo\ndef later():\n    import never",
        "demo/sub/__init__.py": "from .. import _second",
        "demo/sub/late.py": "from . import _C\nimport after",
    }
    order = list(ImportOrder([paper_wheel(files)]).of("demo.sub"))
    expected = ["demo", "os", "demo.a", "demo.sub", "demo._second", "demo.sub._first", "demo.sub._first.thing"]
    assert order == [*expected, "demo.sub.late", "demo.sub._C", "after"]
