"""Secrets stay out of text, however a command lays them out."""

import json
import shlex
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from bythebook import StoreUnavailable
from bythebook.commands.transcript import Transcript
from bythebook.domain.limits import OUTPUT_BYTES
from bythebook.masking import Keyring, Secrets

SECRET = "Zq8/vK2+m'X7 é&wR4%41tY9\"uB3nL6pD1"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7\nkX9w==\n"

LAYOUTS = {
    "plain": lambda s: s,
    "wrapped": lambda s: "\r\n    ".join(textwrap.wrap(s, 5)),
    "in a table": lambda s: " │\n│ ".join(textwrap.wrap(s.replace("%41", "%41 "), 24)),
    "coloured": lambda s: f"{s[:6]}\x1b[01;31m\x1b[K{s[6:11]}\x1b[m{s[11:]}",
    "in a URL": lambda s: quote(s, safe=""),
    "in a form": quote_plus,
    "in JSON": lambda s: json.dumps(s)[1:-1],
    "traced by a shell": lambda s: shlex.quote(s)[1:-1],
    "cut short": lambda s: s[:16],
    "cut at the front": lambda s: s[-16:],
}


def transcribed(secret, pieces):
    shown = []
    transcript = Transcript(Secrets([secret]), shown.append)
    for piece in pieces:
        transcript.write(piece)
    return transcript.close(), "".join(shown)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_secret_is_masked_in_any_layout(layout):
    text = f"key=<{LAYOUTS[layout](SECRET)}> ok\n"
    assert Secrets([SECRET]).found_in(text)
    assert Secrets([SECRET]).mask(text) == "key=<***> ok\n"
    assert transcribed(SECRET, text)[0] == "key=<***> ok\n"


@pytest.mark.parametrize("layout", ["plain", "wrapped", "coloured", "in a URL", "cut short"])
def test_live_output_that_comes_a_character_at_a_time_is_masked(layout):
    shown = transcribed(SECRET, f"key=<{LAYOUTS[layout](SECRET)}> ok\n")[1]
    assert not any(piece in shown for piece in ("Zq8", "vK2", "X7", "wR4", "tY9", "pD1"))
    assert shown.endswith("> ok\n")


def test_each_line_of_a_secret_is_masked_whatever_comes_between():
    numbered = "".join(f"{n}: {line}\n" for n, line in enumerate(KEY.splitlines()))
    assert Secrets([KEY]).mask(numbered) == "0: ***\n1: ***\n2: ***\n3: ***\n"


def test_no_cut_leaves_a_piece_of_a_secret():
    for padding in range(OUTPUT_BYTES // 2 - 70, OUTPUT_BYTES // 2 - 20, 3):
        dots = "." * padding
        stored, _ = transcribed(SECRET, [dots, SECRET, dots * 3, SECRET, dots])
        assert "bytes left out" in stored
        assert not {"Z", "q", "D"} & set(stored)
    assert transcribed(SECRET, ["killed at ", SECRET[:8]]) == ("killed at ***",) * 2


def test_a_prompt_is_shown_at_once():
    shown = []
    Transcript(Secrets([": and more"]), shown.append).write("Which db ")
    Transcript(Secrets(["?abcdefgh"]), shown.append).write("Which host? ")
    assert shown == ["Which db ", "Which host? "]


def test_an_engine_masks_its_own_credentials(monkeypatch):
    keyring = Keyring("host=db password='two words' user=ana", "its-token", tuple)
    text = f"p@ss, p%40ss, two words, its-token, btb_{'5e' * 32}, ana@db/runs"
    assert keyring.now().mask(text) == "p@ss, p%40ss, ***, ***, ***, ana@db/runs"
    monkeypatch.setenv("BYTHEBOOK_DB", "postgresql://ana:p%40ss@db/runs")
    assert keyring.now().mask(text) == "***, ***, ***, ***, ***, ana@db/runs"


def test_the_store_is_asked_only_in_doubt_and_its_silence_hides_more():
    def unreachable():
        asked.append(True)
        raise StoreUnavailable("It is away.")

    asked = []
    secrets = Secrets([], {"PARAM_ENV": "production"}, unreachable)
    assert (secrets.mask("all is well"), asked) == ("all is well", [])
    assert (secrets.mask_data(["production"] * 2), asked) == (["***"] * 2, [True])


def test_harmless_text_is_left_as_it_is():
    held = Secrets(["https://bot:hunter22@git.example.com/a", "my-password-1234", "abc"])
    text = "A password, a b c, 50% of https://git.example.com/docs\n"
    assert held.mask(text) == text
    assert not held.found_in(text)
    assert held.mask("hunter22") == "***"
