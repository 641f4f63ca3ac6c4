"""Credentials that nobody declared stay out of the record, and ordinary text stays text."""

import json

import pytest

from bythebook.commands.transcript import Transcript
from bythebook.masking import Secrets
from support.helpers import events, protocol, refused

RANDOM = "a1B2c3D4e5" * 4
TOKENS = [
    *(prefix + RANDOM for prefix in ("ghp_", "github_pat_", "glpat-", "sk-ant-api03-", "sk-")),
    *(prefix + RANDOM for prefix in ("sk_live_", "xoxb-12-", "AIza", "npm_", "hf_", "pypi-AgE")),
    "AKIA" + "A1B2" * 4,
    f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
]
KEY = "-----BEGIN RSA " + "PRIVATE KEY-----" + f"\n{RANDOM}+/{RANDOM[:22]}" * 50 + "\n-----END\n"
PLACES = [
    "psql postgresql://app:§@localhost/db",
    "redis://:§@cache:6379",
    "curl -H 'Authorization: Bearer §' localhost",
    'curl -H "authorization: Basic §" -H "Accept: */*"',
    "X-Api-Key: §\nHost: a",
    "curl -H 'Cookie: §' x",
    "curl -fsSu ana:§ https://a",
    "curl 'https://a/b?access_token=§&page=2'",
    "TWINE_PASSWORD=§ twine check x",
    'export AWS_SECRET_ACCESS_KEY="§"',
    "DB_PASS=§; ./run",
    "host=db password=§ user=ana",
    "deploy --password § --force",
    "deploy --api-key=§",
    "java -Ddb.password=§ -jar x",
    "mysql -u root -p§ shop",
    "sshpass -p § ssh -p 22 host",
    "docker login -u ana -p § registry",
    "aws configure set aws_secret_access_key §",
    "ALTER USER ana WITH PASSWORD '§';",
    '{"user": "ana", "clientSecret": "§"}',
    r'-d "{\"password\": \"§\"}"',
    "api_key = '§'",
    "aws_secret_access_key = §\n",
    "db:\n  password: §\n  port: 5432",
    "I logged in with password: § and it worked.",
]
ORDINARY = [
    "commit 1bb69b3f0c5e4d7a9b8c7d6e5f4a3b2c1d0e9f8a, run 0193a2b4-7c1d-4e5f-8a9b-0c1d2e3f4a5b",
    "def login(token: str, password: SecretStr | None = None, secret: Optional[str] = None):",
    "the password was rotated, and the token: expired",
    "Token: nobody could find it",
    "connect(password=password, token=self.token, api_key=os.environ['KEY'], secret=load())",
    "token = tokens[0]\nif token == other: password = new_password",
    "max_tokens=4096 password_file=/run/secrets/db PWD=/work bypass=always page_token=abc123",
    'PGPASSWORD=$DB_PASSWORD psql --password "$PW" -H "Authorization: Bearer ${TOKEN}"',
    "https://ana:$TOKEN@host/a https://host:8080/@ana git@host:a/b.git ssh://git@host/a",
    "password: <yours>, token: {{ token }}, secret: true, api_key: ''",
    "docker login --password-stdin; psql --no-password mydatabase; use --token to sign in",
    "docker run -u 1000:1000 -p 8080:80 app; mkdir -p build; mysql -p shop",
    'read -p "Password: " answer',
    "sk-learn-is-not-the-name-of-this-package, task-" + RANDOM,
    "Bearer authentication is described elsewhere",
    "grep -r -- '-----BEGIN RSA " + "PRIVATE KEY-----' . | wc -l",
]


def streamed(text, size):
    shown = []
    transcript = Transcript(Secrets(), shown.append)
    for at in range(0, len(text), size):
        transcript.write(text[at : at + size])
    return transcript.close(), "".join(shown)


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:6])
def test_a_token_is_known_by_its_shape(token):
    assert Secrets().mask_sure(f"got {token}, good") == "got ***, good"
    assert streamed(f"got x={token}\n", 1) == ("got x=***\n",) * 2


@pytest.mark.parametrize("place", PLACES)
def test_a_password_is_known_by_its_place(place):
    text, expected = place.replace("§", "hunter2!x"), place.replace("§", "***")
    assert Secrets().mask(text) == expected
    assert Secrets().mask(expected) == expected
    assert streamed(text, 1) == (expected, expected)


def test_a_private_key_is_masked_to_its_end():
    expected = KEY.partition("\n")[0] + "***-----END\n"
    assert streamed(KEY, 7) == (expected, expected)
    assert RANDOM not in Secrets().mask_sure(json.dumps({"key": KEY}))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays_text(text):
    assert Secrets().mask(text) == text
    assert streamed(text, 3) == (text, text)


def test_a_prompt_or_progress_is_not_kept_waiting():
    for text in ("Password: ", "Go on? [y/N]", "Copying...", "50%"):
        shown = []
        Transcript(Secrets(), shown.append).write(text)
        assert shown == [text]


def test_data_is_masked_by_key_too():
    def data(secret, pin):
        return {
            "login": {"user": "ana", "Password": secret, "password_hint": "a pet", "max_tokens": 5},
            "credentials": [{"pin": pin, "is_set": True}],
            "headers": [{"name": "Authorization", "value": secret}],
            "argv": ["deploy", "--token", secret, "prod", f"--password={secret}"],
            "apiKey": None,
        }

    assert Secrets().mask_data(data("sesame", 1234)) == data("***", "***")
    assert Secrets().mask_data({TOKENS[0]: 1}) == {"***": 1}


def test_notes_and_output_are_masked_and_only_a_sure_secret_is_refused(engine, db):
    step = {"title": "{{ x }}", "check": "echo DB_PASSWORD=$((1111 * 1111))"}
    engine.catalog.add(protocol(step, params={"x": {}}))
    session = engine.session("chat")
    with refused("invalid_parameter", "There is a secret in"):
        session.start("Deploy", {"x": TOKENS[0]})
    assert session.start("Deploy", {"x": "token=USDC2"}).params == {"x": "token=USDC2"}
    session.update(1, "done", "I used --password hunter2")
    record = str(events(db))
    assert "I used --password ***" in record
    assert "DB_PASSWORD=***" in record
    assert "1234321" not in record
