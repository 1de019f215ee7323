"""Ctrl-C at every step of each way into the engine."""

import asyncio
import dis
import inspect
import signal
import sys
import threading
from contextlib import suppress

import pytest

import aarray_engine as engine
from aarray_engine import AarrayError, Var, configure, push, run_now, submit
from tests.support.engine import Call, elsewhere, fail, nothing
from tests.support.interrupting import assert_sound, at_each_step, usual_handler  # noqa: F401
from tests.support.scripts import run_engine_script
from tests.support.waiting import PATIENCE, occupy, until_waiters


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def hold(v, w):
    with v.read(), w.write():
        pass


def blocks(v, w):
    with engine.scope(), engine.priority(1), engine.admitted("block"):
        pass


def drive(coroutine):
    with suppress(StopIteration):
        while True:
            coroutine.send(None)


async def async_blocks(v, w):
    async with engine.scope(), w.write():
        pass


CALLS = {
    "push": lambda v, w: push(nothing, reads=[v], writes=[w]),
    "wait": lambda v, w: push(nothing, reads=[v], writes=[w]).result(),
    "inline": lambda v, w: run_now("tiny", nothing, (), [v], [w]),
    "wait_all": lambda v, w: engine.wait_all().result(),
    "hold": hold,
    "blocks": blocks,
    "async blocks": lambda v, w: drive(async_blocks(v, w)),
    "configure": lambda v, w: configure(mode="threaded"),
}


def is_free(*variables):
    for var in variables:
        with suppress(AarrayError):
            var.wait_to_write().result(PATIENCE)
    assert push(lambda: "ran", writes=variables).result(PATIENCE) == "ran"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("mode", ["threaded", "serial"])
@pytest.mark.parametrize("name", CALLS)
def test_the_engine_works_after_ctrl_c_at_any_step(name, mode):
    def prepare():
        configure(mode=mode)
        v, w = Var(), Var()

        def check():
            v.wait_to_read().result(PATIENCE)
            is_free(v, w)

        return lambda: CALLS[name](v, w), check

    at_each_step(prepare)


def test_ctrl_c_while_work_is_queued_and_dropped_leaves_the_line_whole():
    def prepare():
        v, opened, log = Var(), threading.Event(), []
        push(opened.wait, writes=[v])

        def check():
            last = push(lambda: log.append("last"), writes=[v])
            opened.set()
            last.result(PATIENCE)
            assert log[-1] == "last"

        job = Call(lambda: log.append("unwanted"))
        return lambda: submit("unwanted", job, [v], droppable=True) and None, check

    at_each_step(prepare)


def test_an_inline_kernel_writes_all_its_outputs_or_none():
    def prepare():
        log = []

        def both():
            log.append(1)
            log.append(2)

        def check():
            assert log in ([], [1, 2])

        return lambda: run_now("both", both, (), (), [Var(), Var()]), check

    at_each_step(prepare)


def test_an_inline_failure_marks_all_its_outputs_or_none():
    def prepare():
        v, w = Var(), Var()

        def check():
            assert v.failure is w.failure
            with suppress(ValueError):
                engine.wait_all().result()

        return lambda: run_now("both", fail, (), (), [v, w]), check

    at_each_step(prepare)


def test_no_loop_in_run_now_jumps_from_outside_its_lock():
    """Python also runs handlers at these jumps, which a profile function does not see."""
    code = dis.Bytecode(run_now)
    jumps = [each for each in code if each.opname == "JUMP_BACKWARD"]
    source, first = inspect.getsourcelines(run_now)
    loops = [first + at for at, line in enumerate(source) if line.lstrip().startswith("for ")]
    assert len(jumps) >= len(loops) > 0
    for jump in jumps:
        assert any(entry.start <= jump.offset < entry.end for entry in code.exception_entries)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs pthread_kill")
@pytest.mark.parametrize("wait", ["result", "hold", "scope", "room"])
def test_ctrl_c_ends_a_blocking_wait(wait, gate):
    v, main = Var(), threading.get_ident()
    task = occupy(gate, writes=[v])

    def in_scope():
        with engine.scope():
            push(nothing, reads=[v])

    def past_the_limit():
        configure(max_pending=1)
        push(nothing)

    waits = {"result": task.result, "hold": v.write().__enter__, "scope": in_scope}
    sender = threading.Thread(
        target=lambda: (until_waiters(1), signal.pthread_kill(main, signal.SIGINT))
    )
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        waits.get(wait, past_the_limit)()
    sender.join()
    assert not task.done()
    gate.set()
    v.wait_to_read().result(PATIENCE)
    assert_sound()


def test_in_serial_mode_ctrl_c_ends_a_function_but_waits_for_a_kernel():
    configure(mode="serial")
    log = []

    def work():
        ctrl_c()
        log.append("finished")

    with pytest.raises(KeyboardInterrupt):
        push(work)
    assert log == []
    with pytest.raises(KeyboardInterrupt):
        submit("kernel", Call(work))
    assert log == ["finished"]
    assert_sound()


def test_the_applications_handler_runs_once_afterwards_and_stays():
    log = []

    def handler(number, frame):
        log.append("handled")

    signal.signal(signal.SIGINT, handler)
    engine.uninterrupted(lambda: (ctrl_c(), log.append("finished")))()
    assert log == ["finished", "handled"]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_handler_that_is_set_during_a_call_stays():
    configure(mode="serial")
    push(lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).result()
    assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN


def test_asyncio_still_turns_ctrl_c_into_a_cancellation():
    log = []

    async def main():
        engine.uninterrupted(ctrl_c)()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            log.append("cancelled")
            raise

    push(nothing).result()
    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert log == ["cancelled"]
    assert_sound()


@pytest.mark.skipif(sys.platform == "win32", reason="no add_signal_handler")
async def test_a_loops_own_signal_handler_is_left_in_place():
    """Replacing it would clear its `SA_RESTART`."""
    loop, before = asyncio.get_running_loop(), signal.getsignal(signal.SIGINT)
    loop.add_signal_handler(signal.SIGINT, nothing)
    try:
        installed = signal.getsignal(signal.SIGINT)
        assert engine.uninterrupted(signal.getsignal)(signal.SIGINT) is installed
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, before)


def test_other_threads_leave_the_handler_alone():
    handler = elsewhere(engine.uninterrupted(lambda: signal.getsignal(signal.SIGINT)))
    assert handler is signal.default_int_handler


def test_looking_at_a_holds_exit_does_not_end_it():
    held = Var().write()
    assert hasattr(held, "__exit__")
    with held:
        assert hasattr(held, "__exit__")
        with pytest.raises(AarrayError, match="in use"), held:
            pass
        assert engine.stats()["holds"] == 1


def test_ctrl_c_ends_the_wait_at_exit_and_names_the_save():
    source = """
        import signal
        from aarray_engine import lifecycle
        signal.signal(signal.SIGINT, signal.default_int_handler)
        lifecycle._keeper = "only the exit handler waits"

        class Endless(Transfer):
            is_save, file = True, "file"

            def run(self):
                while signal.getsignal(signal.SIGINT) is signal.default_int_handler or not ended:
                    threading.Event().wait(0.001)
                signal.raise_signal(signal.SIGINT)
                threading.Event().wait()

        ended = False
        transfer("the save", Endless())
        ended = True
    """
    errors = run_engine_script(source).stderr
    assert "Ctrl-C ended the wait for the save" in errors
    assert "Traceback" not in errors
