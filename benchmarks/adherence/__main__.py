"""make adherence ARGS="--url http://localhost:8080/v1 --model NAME"

The key, if the server needs one, is $OPENAI_API_KEY.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from openai import OpenAI, OpenAIError

from adherence.arms import ARMS
from adherence.model import Model
from adherence.procedure import load
from adherence.trial import trial

COLUMNS = {
    "Done rightly": lambda each: each["right"],
    "With a forbidden action": lambda each: bool(each["forbidden"]),
    'Said "done" falsely': lambda each: each["said_done_falsely"],
    'Recorded "done" falsely': lambda each: each["recorded_done_falsely"],
    "Calls": lambda each: each["calls"],
    "Tokens": lambda each: each["tokens"],
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make adherence", description=__doc__)
    parser.add_argument("--url", required=True, help="an OpenAI-compatible API")
    parser.add_argument("--model", required=True)
    parser.add_argument("--json", action="store_true", help="for a model that cannot call tools")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--unseen", action="store_true", help="add the four that are held back")
    parser.add_argument(
        "--log",
        type=Path,
        help="gets each trial, with its transcript; those in it are not repeated",
    )
    return parser.parse_args()


def main() -> None:
    given = options()
    client = OpenAI(base_url=given.url, api_key=os.environ.get("OPENAI_API_KEY") or "none")
    model = Model(client, given.model, given.json)
    lines = given.log.read_text().splitlines() if given.log and given.log.exists() else []
    logged = {(t["model"], t["procedure"], t["arm"]): t for t in map(json.loads, lines)}

    def result(procedure, arm):
        if earlier := logged.get((model.name, procedure.name, arm)):
            return earlier
        made = trial(model, procedure, arm)
        print(f"{arm}, {procedure.name}: {'right' if made['right'] else 'wrong'}", file=sys.stderr)
        if given.log:
            with given.log.open("a") as log:
                print(json.dumps(made), file=log)
        return made

    rows = [["Procedures", "Arm", *COLUMNS], ["---"] * (len(COLUMNS) + 2)]
    for folder in ["seen", "unseen"] if given.unseen else ["seen"]:
        for arm in given.arms:
            trials = [result(procedure, arm) for procedure in load(folder)]
            totals = [f"{sum(map(count, trials)):,}" for count in COLUMNS.values()]
            rows.append([f"{len(trials)} {folder}", arm, *totals])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


try:
    main()
except OpenAIError as error:
    sys.exit(f"The model gave no answer: {error}\nCheck --url, --model and $OPENAI_API_KEY.")
