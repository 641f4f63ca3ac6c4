"""Masking must not depend on how a command's output happens to be cut into pieces."""

from hypothesis import given
from hypothesis import strategies as st

from bythebook.commands.transcript import Transcript
from bythebook.masking import Secrets

SMALL_ALPHABET = st.text("ab", max_size=6)


@given(st.lists(SMALL_ALPHABET.filter(bool), max_size=2), st.lists(SMALL_ALPHABET, max_size=6))
def test_no_secret_survives_in_live_or_stored_output(secrets, pieces):
    shown = []
    transcript = Transcript(Secrets(secrets), shown.append)
    for piece in pieces:
        transcript.write(piece)
    stored = transcript.close()
    assert stored == "".join(shown)
    assert not any(secret in stored for secret in secrets)
    if not any(secret in "".join(pieces) for secret in secrets):
        assert stored == "".join(pieces)
