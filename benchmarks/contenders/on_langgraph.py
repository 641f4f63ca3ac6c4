"""LangGraph with its Postgres saver, which commits each checkpoint before the next node starts.

The state is only a counter: less than any other contender stores for a step.
"""

import os
import uuid
from typing import TypedDict

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row

os.environ["LANGSMITH_TRACING"] = "false"


class Progress(TypedDict):
    done: int
    steps: int


class LangGraph:
    def __init__(self, url):
        self.connection = psycopg.connect(
            url, autocommit=True, prepare_threshold=0, row_factory=dict_row
        )
        saver = PostgresSaver(self.connection)
        saver.setup()
        graph = StateGraph(Progress).add_node("step", self.step).add_edge(START, "step")
        graph.add_conditional_edges("step", lambda p: END if p["done"] == p["steps"] else "step")
        self.graph = graph.compile(checkpointer=saver)

    def step(self, progress):
        self.work()
        return {"done": progress["done"] + 1}

    def run(self, steps, work):
        self.work = work
        run = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": steps + 5}
        self.graph.invoke({"done": 0, "steps": steps}, run, durability="sync")
        return run

    def steps_done(self, run):
        return self.graph.get_state(run).values["done"]

    def close(self):
        self.connection.close()
