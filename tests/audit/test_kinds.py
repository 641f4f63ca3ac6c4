import pkgutil
import subprocess
import sys
from importlib import import_module

from bythebook import domain
from bythebook.domain.events import Aggregate, Event
from bythebook.domain.kinds import KINDS, kind_of

FIX = "add its aggregate, and import its events, in domain/kinds.py"


def domain_modules():
    found = pkgutil.walk_packages(domain.__path__, "bythebook.domain.")
    return [import_module(module.name) for module in found]


def test_every_aggregate_is_listed():
    values = [value for module in domain_modules() for value in vars(module).values()]
    assert {value.name for value in values if isinstance(value, Aggregate)} == set(KINDS), FIX


def test_the_list_alone_makes_every_event_known():
    domain_modules()
    program = "from bythebook.domain import events, kinds; print(*events.Event.BY_TOPIC)"
    known = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = [t for t, kind in Event.BY_TOPIC.items() if kind.__module__.startswith("bythebook.")]
    assert set(ours) == set(known), FIX
    assert {topic.partition(".")[0] for topic in ours if not kind_of(topic)} == {"Stream"}, FIX
