import os
import textwrap

import pytest

from tests.support.scripts import run_engine_script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import signal, time, traceback, warnings
warnings.filterwarnings("ignore", ".*multi-threaded.*")

class Call(Job):
    def __init__(self, fn):
        self.run = fn

def outcome(task):
    try:
        return task.result()
    except AarrayError as error:
        return "forked" if "the process forked" in str(error) else repr(error)

def in_child(fn):
    pid = os.fork()
    if pid:
        assert os.waitpid(pid, 0)[1] == 0
        return
    signal.alarm(10)
    try:
        print(*fn(), flush=True)
    except BaseException:
        traceback.print_exc()
    os._exit(0)
"""


def words(source):
    done = run_engine_script(PRELUDE + textwrap.dedent(source))
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize("mode", ["threaded", "serial", "shuffled"])
def test_a_fork_first_finishes_kernels_and_both_engines_work(mode):
    assert words(f"""
        configure(mode={mode!r})
        v, log = Var(), []
        for _ in range(200):
            submit("step", Call(lambda: log.append(1)), writes=[v])
        in_child(lambda: [len(log), outcome(push(log.__len__, reads=[v]))])
        print(outcome(push(log.__len__, reads=[v])))
    """) == ["200", "200", "200"]


def test_what_is_left_fails_in_the_child_and_finishes_in_the_parent():
    assert words("""
        configure(workers=1)
        a, b, c, gate = Var(), Var(), Var(), threading.Event()
        stuck = push(gate.wait, reads=[c], writes=[a])
        behind = submit("behind", Call(lambda: "done"), [a], [b])
        free = submit("free", Call(lambda: "done"))
        def child():
            tasks = stuck, behind, b.wait_to_read(), free, c.wait_to_write(), push(int, writes=[b])
            return *map(outcome, tasks), stats()["pending"]
        in_child(child)
        gate.set()
        print(outcome(behind))
    """) == ["forked", "forked", "forked", "done", "None", "0", "0", "done"]


def test_a_fork_on_a_loop_or_in_a_kernel_does_not_wait():
    assert words("""
        import asyncio
        gate = threading.Event()
        stuck = submit("stuck", Call(gate.wait))
        def child():
            return outcome(stuck), outcome(push(int))
        async def main():
            warnings.simplefilter("ignore", BlockingWarning)
            in_child(child)
        asyncio.run(main())
        push(lambda: in_child(child)).result()
        gate.set()
    """) == ["forked", "0", "forked", "0"]


def test_the_forking_threads_own_hold_goes_on_in_the_child():
    assert words("""
        v = Var()
        hold = v.write()
        def child():
            reader = push(lambda: "read", reads=[v])
            early = reader.done()
            hold.__exit__(None, None, None)
            return early, outcome(reader)
        with hold:
            in_child(child)
    """) == ["False", "read"]


def test_a_child_works_whatever_the_parents_threads_were_doing():
    assert (
        words("""
        stop = threading.Event()
        def churn():
            while not stop.is_set():
                push(int).result()
        thread = threading.Thread(target=churn)
        thread.start()
        for _ in range(25):
            push(int)
            in_child(lambda: [outcome(push(int))])
        stop.set()
        thread.join()
    """)
        == ["0"] * 25
    )
