from sessions import test_tools

from support.server import contents

globals().update(contents(test_tools))
