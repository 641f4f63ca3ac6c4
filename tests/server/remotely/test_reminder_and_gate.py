from sessions import test_reminder_and_gate

from support.server import contents

globals().update(contents(test_reminder_and_gate))
