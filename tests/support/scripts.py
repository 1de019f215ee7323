"""Programs that run in a new interpreter."""

import subprocess
import sys
import textwrap

from tests.support.waiting import PATIENCE


def _succeeded(source, *flags, timeout, env=None):
    command = [sys.executable, *flags, "-c", source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=env)
    assert done.returncode == 0, done.stderr
    return done


def run_script(source):
    """The output of a new interpreter, which must exit cleanly and write nothing to stderr."""
    # Python 3.12 warns of any fork in a process with threads.
    flags = "-W", "ignore::DeprecationWarning"
    done = _succeeded(textwrap.dedent(source), *flags, timeout=2 * PATIENCE)
    assert done.stderr == ""
    return done.stdout.strip()


def run_engine_script(source, env=None, first=""):
    """The process of a script that has the engine's names. It must succeed."""
    prelude = f"{first}\nimport os, sys, threading\nfrom aarray_engine import *\n"
    return _succeeded(prelude + textwrap.dedent(source), timeout=PATIENCE, env=env)
