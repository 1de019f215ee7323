"""A dependency engine: work runs in an order that gives the answer of the call order.

It knows nothing of arrays. `aarray.engine` re-exports the names meant for applications; the
others here are what an array library builds on.

PYTEST_DONT_REWRITE: or pytest warns whenever a package with a plugin was imported before it.
"""

from aarray_engine import lifecycle
from aarray_engine.api.captures import Capture, current as current_capture, open_captures
from aarray_engine.api.control import configure, describe, is_shuffled, printable, stats
from aarray_engine.api.grouping import needs_single_steps, record, submit
from aarray_engine.api.holds import Hold
from aarray_engine.api.inline import run_now
from aarray_engine.api.pacing import admitted, affords, ready
from aarray_engine.api.pushing import push, push_for
from aarray_engine.api.read_sets import ReadSet
from aarray_engine.api.scopes import scope, wait_all
from aarray_engine.api.submission import keep_alive
from aarray_engine.api.var import Var
from aarray_engine.errors import AarrayError, BlockingWarning, DeadlockError, OverloadedError
from aarray_engine.external.delegation import delegate
from aarray_engine.external.disk import Transfer, wait_for_saves
from aarray_engine.lifecycle import transfer
from aarray_engine.observe.audit import Audit
from aarray_engine.observe.watches import Watch
from aarray_engine.order.operation import CHEAP_WORK, Job, KeepAlive, Stage
from aarray_engine.process.blocks import NotADecorator, with_block
from aarray_engine.process.callsite import (
    Site,
    await_from,
    caller,
    hide_frames,
    library_frames,
    warn,
    where,
)
from aarray_engine.process.finalisers import when_collected
from aarray_engine.process.guard import is_locked_here as is_inline
from aarray_engine.process.interrupts import uninterrupted
from aarray_engine.process.loops import running_loop
from aarray_engine.process.machine import usable_cpus, usable_memory
from aarray_engine.process.moved import keep_old_names
from aarray_engine.run.context import current_priority, priority, submitted_at
from aarray_engine.run.splitting import share
from aarray_engine.run.streams import Launch, Stream
from aarray_engine.run.tracing import Follower, Span
from aarray_engine.settings import Settings, one_of, whole_number
from aarray_engine.wait.task import Task, block_on, completed, value_of
from aarray_engine.wait.waiting import flush

__all__ = [
    "CHEAP_WORK",
    "AarrayError",
    "Audit",
    "BlockingWarning",
    "Capture",
    "DeadlockError",
    "Follower",
    "Hold",
    "Job",
    "KeepAlive",
    "Launch",
    "NotADecorator",
    "OverloadedError",
    "ReadSet",
    "Settings",
    "Site",
    "Span",
    "Stage",
    "Stream",
    "Task",
    "Transfer",
    "Var",
    "Watch",
    "admitted",
    "affords",
    "await_from",
    "block_on",
    "caller",
    "completed",
    "configure",
    "current_capture",
    "current_priority",
    "delegate",
    "describe",
    "flush",
    "hide_frames",
    "is_inline",
    "is_shuffled",
    "keep_alive",
    "keep_old_names",
    "library_frames",
    "needs_single_steps",
    "one_of",
    "open_captures",
    "printable",
    "priority",
    "push",
    "push_for",
    "ready",
    "record",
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
keep_old_names(
    __name__,
    {
        "ambient": "run.context",
        "control": "api.control",
        "pushing": "api.pushing",
        "scopes": "api.scopes",
        "submission": "api.pacing",
        "task": "wait.task",
        "var": "api.var",
    },
)
