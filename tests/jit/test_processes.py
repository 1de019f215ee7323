"""Fork and exit while a compile is under way."""

import os

import pytest

from tests.support.scripts import run_engine_script

pytest.importorskip("numba")

START = """
import asyncio, gc, signal
import aarray as aa
from aarray.backends.jit import compiling

def start_a_compile():
    for _ in range(2):
        (aa.ones(1 << 18) * 2 + 1).wait_to_read().result()

aa.configure(jit=True)
compiling.HOT_SECONDS = 0
"""

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@forks
def test_a_fork_waits_for_a_compile_so_that_the_child_has_its_loop():
    run_engine_script(
        """
        compiler, gate = compiling.compiler, threading.Event()
        compiling.compile_loop = lambda structure: gate.wait()
        start_a_compile()
        wait, compiler._changed.wait = compiler._changed.wait, lambda *_: (gate.set(), wait())
        if not os.fork():
            os._exit(compiler.is_stopped or [*compiler.loops.values()] != [True])
        gate.set()
        assert os.wait()[1] == 0
        """,
        first=START,
    )


@forks
def test_a_loops_fork_does_not_wait_and_its_child_frees_nothing_of_llvms():
    run_engine_script(
        """
        from llvmlite import binding

        def stuck_in_llvm(structure):
            with binding.ffi.lib._lock:
                inside.set()
                gate.wait()

        async def fork():
            return os.fork()

        gc.disable()
        garbage = [binding.parse_assembly("")]
        garbage.append(garbage)
        del garbage
        inside, gate = threading.Event(), threading.Event()
        compiling.compile_loop = stuck_in_llvm
        start_a_compile()
        inside.wait()
        if not asyncio.run(fork()):
            signal.alarm(10)
            gc.collect()
            start_a_compile()
            os._exit(0)
        gate.set()
        assert os.wait()[1] == 0
        """,
        first=START,
    )


def test_exit_during_the_first_compile_is_quiet():
    done = run_engine_script("start_a_compile(); assert compiling.compiler.loops", first=START)
    assert done.stderr == ""


def test_exit_ends_a_compile_at_its_next_pass():
    done = run_engine_script(
        """
        from numba.core import event

        class Gate(event.Listener):
            def on_start(self, _event):
                pass

            def on_end(self, _event):
                print("a pass ended")
                inside.set()
                gate.wait()

        compiler, inside, gate = compiling.compiler, threading.Event(), threading.Event()
        event.register("numba:run_pass", Gate())
        wait, compiler._changed.wait = compiler._changed.wait, lambda *_: (gate.set(), wait())
        start_a_compile()
        inside.wait()
        """,
        first=START,
    )
    # Numba also reports the end of the pass that is refused.
    assert done.stdout.count("a pass ended") == 2 and done.stderr == ""


def test_chains_run_by_tiles_in_silence_if_numbas_jit_is_disabled():
    done = run_engine_script(
        """
        for _ in range(2):
            with aa.warm_up():
                assert float((aa.exp(aa.zeros(1 << 18)) * 2 + 1).max()) == 3
        assert compiling.compiler.is_stopped and not any(compiling.compiler.loops.values())
        """,
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
        first=START,
    )
    assert done.stderr == ""
