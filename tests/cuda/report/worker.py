"""The process that runs one shard of a check. It tells of each item before and after."""

import faulthandler
import json
import os
import re
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path

from tests.cuda.report.checks import STARTING_SECONDS


class Events:
    def __init__(self, task):
        self._task, self._stacks = task, os.dup(2)  # pytest replaces the standard one.
        faulthandler.enable(self._stacks)
        self.tell("started")

    def tell(self, *event):
        with open(self._task["events"], "a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")
        patience = max(self._task["patience"], 0 if event[0] == "begun" else STARTING_SECONDS)
        faulthandler.dump_traceback_later(patience, file=self._stacks, exit=True)

    def share(self, items):
        """This process's part of the items, which are given by name."""
        (shard, shards), skipped = self._task["shard"], {*self._task["skip"]}
        self.tell("planned", *items)
        return {x: items[x] for x in [*items][shard::shards] if x not in skipped}

    def end(self, name, outcome, details=""):
        self.tell("ended", name, outcome, details)
        runtime = sys.modules.get("aarray.backends.cuda.runtime")
        if runtime and runtime.fault:  # All later items would fail with it, so start afresh.
            os._exit(0)


class Plugin:
    """Passes pytest's outcomes on."""

    def __init__(self, events):
        self._events, self._reports = events, []

    def pytest_collectreport(self, report):
        if report.failed:
            self._fail(report.nodeid, report.longreprtext)

    def _fail(self, name, details):
        if absent := re.search(r"^E +ModuleNotFoundError: No module named '(\w+)'", details, re.M):
            self._events.tell("lacks", absent[1], name.partition("::")[0])
        self._events.end(name, "skipped" if absent else "failed", details)

    def pytest_collection_finish(self, session):
        items = session.items
        items[:] = self._events.share({item.nodeid: item for item in items}).values()

    def pytest_runtest_logstart(self, nodeid):
        self._reports.clear()
        self._events.tell("begun", nodeid)

    def pytest_runtest_logreport(self, report):
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        if failed := [x.longreprtext for x in self._reports if x.failed]:
            self._fail(nodeid, "\n".join(failed))
        else:
            self._events.end(
                nodeid, "skipped" if any(x.skipped for x in self._reports) else "passed"
            )


def run_pytest(events, paths):
    import pytest

    options = ["-q", "--tb=short", "--timeout=0", "--continue-on-collection-errors"]
    options += ["-p", "no:cacheprovider", "-p", "no:faulthandler"]
    status = pytest.main([*options, *paths], [Plugin(events)])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, 5):  # 5: none was left.
        sys.exit(status)


def run_items(events, items):
    for name, run in events.share(items).items():
        events.tell("begun", name)
        try:
            run()
        except Exception:
            events.end(name, "failed", traceback.format_exc())
        else:
            events.end(name, "passed")


def main(task):
    events, (kind, *arguments) = Events(task), task["source"]
    with ExitStack() as stack:
        if kind == "pytest":
            run_pytest(events, arguments)
        else:
            from tests.cuda.report import items

            if task["stand_in"] or kind == "counts":
                stack.enter_context(items.simulated())
            run_items(events, dict(getattr(items, kind)(events.tell, *arguments)))
        events.tell("done")


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text("utf-8")))
