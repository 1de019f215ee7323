"""Test and benchmark aarray on this machine's GPU, and write one report. It needs no network."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.cuda.report import checks, writing
from tests.cuda.report.running import Runner

#: The part of the time that the tests get before the benchmarks. They also get what those leave.
TESTS_SHARE = 0.55


def parsed(arguments):
    parser = argparse.ArgumentParser("python -m tests.cuda.report", description=__doc__)
    add, names = parser.add_argument, [*checks.GROUPS, *(x.name for x in checks.listed())]
    add("--stand-in", action="store_true", help="count launches and waits on a simulated GPU")
    add("--only", nargs="+", choices=names, metavar="CHECK", help=f"of: {', '.join(names)}")
    add("--minutes", type=float, default=9.5, help="when to stop (default: %(default)s)")
    add("--processes", type=int, help="how many test at once (default: by cores and GPU memory)")
    add("--output", type=Path, default=Path("gpu-report.md"), help="default: %(default)s")
    options = parser.parse_args(arguments)
    if not options.minutes > 0 or (options.processes is not None and options.processes < 1):
        parser.error("--minutes and --processes must be positive")
    try:
        options.output.write_text("", "utf-8")
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    return options


def process_count(machine):
    """Each process makes a context on the GPU, and a GiB leaves room for its arrays too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    free = int(machine.facts.get(checks.FREE_MEMORY, 1 << 20))
    return max(min(cores or 1, free // 1024, 16), 1)


def main(arguments=None):
    options, began = parsed(arguments), time.monotonic()
    machine, *others = chosen = checks.chosen(options.only, options.stand_in)
    seconds = options.minutes * 60

    def save():
        text = writing.report(chosen, options.stand_in, time.monotonic() - began)
        options.output.write_text(text, "utf-8")

    for note in writing.lacking(chosen):
        print(note, flush=True)
    tests = [check for check in others if not check.is_timed]
    timed = [check for check in others if check.is_timed]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runner = Runner(Path(folder), options.stand_in, save)
        try:
            runner.run([machine], 1, began + seconds)
            if machine.is_clean:
                processes = options.processes or process_count(machine)
                runner.run(tests, processes, began + seconds * (TESTS_SHARE if timed else 1))
                runner.run(timed, 1, began + seconds)
                runner.run(tests, processes, began + seconds)
        except KeyboardInterrupt:
            pass
        finally:
            save()
    print(f"\n{writing.summary(chosen)}\nThe whole report is in {options.output}.")
    return 0 if all(check.is_clean for check in chosen) else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
