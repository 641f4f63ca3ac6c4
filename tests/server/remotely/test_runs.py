from runs import test_runs

from support.server import contents

globals().update(contents(test_runs))
del globals()["test_a_sessions_runs_list_newest_first"]  # it makes hundreds of runs
