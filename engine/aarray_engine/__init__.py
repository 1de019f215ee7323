"""A dependency engine: work runs in an order that gives the answer of the call order.

It knows nothing of arrays. `aarray.engine` re-exports the names meant for applications; the
others here are what an array library builds on.

PYTEST_DONT_REWRITE: or pytest warns whenever a package with a plugin was imported before it.
"""

from aarray_engine import lifecycle
from aarray_engine.ambient import priority, submitted_at
from aarray_engine.audit import Audit
from aarray_engine.blocks import Block, with_block
from aarray_engine.callsite import Site, await_from, hide_frames, warn, where
from aarray_engine.control import configure, describe, printable, stats
from aarray_engine.delegation import delegate
from aarray_engine.disk import Transfer, wait_for_saves
from aarray_engine.errors import AarrayError, BlockingWarning, DeadlockError, OverloadedError
from aarray_engine.finalisers import when_collected
from aarray_engine.holds import Hold
from aarray_engine.interrupts import uninterrupted
from aarray_engine.lifecycle import transfer
from aarray_engine.machine import usable_cpus, usable_memory
from aarray_engine.operation import Chain, Demand, Job
from aarray_engine.pushing import push
from aarray_engine.scopes import scope, wait_all
from aarray_engine.settings import Settings, one_of, whole_number
from aarray_engine.splitting import share
from aarray_engine.streams import Flight, Stream
from aarray_engine.submission import admitted, demand, hurry, ready, run_now, submit
from aarray_engine.task import Task, completed, value_of
from aarray_engine.tracing import Follower, Span
from aarray_engine.var import Var
from aarray_engine.waiting import running_loop
from aarray_engine.watches import Watch

__all__ = [
    "AarrayError",
    "Audit",
    "Block",
    "BlockingWarning",
    "Chain",
    "DeadlockError",
    "Demand",
    "Flight",
    "Follower",
    "Hold",
    "Job",
    "OverloadedError",
    "Settings",
    "Site",
    "Span",
    "Stream",
    "Task",
    "Transfer",
    "Var",
    "Watch",
    "admitted",
    "await_from",
    "completed",
    "configure",
    "delegate",
    "demand",
    "describe",
    "hide_frames",
    "hurry",
    "one_of",
    "printable",
    "priority",
    "push",
    "ready",
    "run_now",
    "running_loop",
    "scope",
    "share",
    "stats",
    "submit",
    "submitted_at",
    "transfer",
    "uninterrupted",
    "usable_cpus",
    "usable_memory",
    "value_of",
    "wait_all",
    "wait_for_saves",
    "warn",
    "when_collected",
    "where",
    "whole_number",
    "with_block",
]

lifecycle.install()
