"""One job on each engine: a start, some steps that are each durably closed, and a finish.

A contender is a class that is made from a store's address. Its `run(steps, work)` calls `work` as
the body of each step, and `steps_done(run)` reads back from the store what that run recorded.
"""
