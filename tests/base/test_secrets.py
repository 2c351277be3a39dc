import json
import random

import pytest

from orchestrator.base.secrets import for_key, is_secret, masker, shown
from orchestrator.cli.report.output import to_json

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    "name", "PGPASSWORD MYSQL_PWD GH_TOKEN NPM_AUTHTOKEN DEPLOY_KEY GITHUB_PAT gpg_passphrase".split()
)
def test_secret_names(name):
    assert shown(name, "abc") == "***"
    assert "correct-horse" not in for_key(name, "correct-horse") != for_key(name, "battery-staple")


@pytest.mark.parametrize("name", "PWD PATH MONKEY MAX_KEY_SIZE SSH_AUTH_SOCK TOKENIZERS_PARALLELISM BYPASS".split())
def test_harmless_names(name):
    assert not is_secret(name, "some value")


def test_a_switch_is_no_secret():
    assert shown("USE_AUTH", "ON") == "ON"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("see https://me:p@ss@host/a@b now", "see https://***@host/a@b now"),
        ("s3://b/k?X-Amz-Signature=abc&part=2", "s3://b/k?X-Amz-Signature=***&part=2"),
        ("the password is o/pen-sesame", "the password is ***"),
        ("mail me@host", "mail me@host"),
    ],
)
def test_credentials_in_urls(text, masked):
    assert masker({"INDEX": "https://me:o%2Fpen-sesame@host/"})(text) == masked


def test_no_line_of_a_secret_survives_however_it_is_printed():
    generator = random.Random(1)
    for _ in range(100):
        lines = ["".join(generator.choices("ab'\"\\$é", k=12)) for _ in range(generator.randint(1, 3))]
        secret = "\n".join(lines)
        mask = masker({"A_SECRET": secret})
        for printed in (secret, repr(secret), json.dumps(secret), *lines):
            assert mask(printed).strip("'\"") == "***", printed


def test_json_keeps_its_own_words(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "native")
    document = json.loads(to_json(native={"role": "native", "path": "a_native.whl", "message": "it is native"}))
    assert document["native"] == {"role": "native", "path": "a_native.whl", "message": "it is ***"}
