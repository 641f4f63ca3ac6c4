"""An engine that is really a team server, reached with a token. No rule is decided here."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")

# Each side names its release in this header, since the routes that only our own client uses may
# change from one to the next. A client that names none gets the routes that the manual shows.
RELEASE_HEADER, RELEASE = "bythebook-release", "0.3"
SAME_RELEASE = "A bythebook client works only with a server of its own release."
