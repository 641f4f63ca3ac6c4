from sessions import test_plan

from support.server import contents

globals().update(contents(test_plan))
del globals()["test_sessions_share_nothing"]  # it acts as two people, and a token is one's
