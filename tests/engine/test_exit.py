import pytest

from tests.support.scripts import run_engine_script


@pytest.mark.parametrize("mode", ["threaded", "serial", "shuffled"])
def test_exit_finishes_pushed_functions_and_what_they_need(mode):
    done = run_engine_script(f"""
        configure(mode={mode!r}, exit_timeout=15)
        class Kernel(Job):
            def run(self):
                print("kernel")
        v = Var()
        submit("kernel", Kernel(), writes=[v])
        push(lambda: print("saved"), reads=[v])
    """)
    assert (done.stdout.split(), done.stderr) == (["kernel", "saved"], "")


def test_exit_does_not_hang_on_what_cannot_finish():
    done = run_engine_script("""
        configure(exit_timeout=0.05)
        push(threading.Event().wait)
        v = Var()
        hold = v.write()
        hold.__enter__()
        push(lambda: print("ran"), reads=[v])
    """)
    assert (done.stdout, done.stderr) == ("", "")


def test_exit_logs_an_unseen_failure_once():
    done = run_engine_script("""
        v = Var()
        push(lambda: 1 / 0, writes=[v])
    """)
    assert done.stderr.count("Nobody awaited this failure: ZeroDivisionError") == 1
    assert "Traceback" not in done.stderr


def test_an_exit_handler_that_runs_after_the_engines_can_use_it():
    done = run_engine_script(
        """
        def last():
            print(push(lambda: "late").result())
        """,
        first="import atexit; atexit.register(lambda: last())",
    )
    assert (done.stdout, done.stderr) == ("late\n", "")


def test_a_finaliser_at_shutdown_gets_an_error_instead_of_a_hang():
    done = run_engine_script("""
        class Late:
            def __del__(self, push=push, error=AarrayError, write=os.write):
                try:
                    push(int).result()
                except error as refusal:
                    write(1, str(refusal).encode())
        late = Late()
    """)
    assert "shutting down" in done.stdout


def test_shutdown_does_not_wait_for_a_lock_that_a_stopped_thread_holds():
    done = run_engine_script(
        """
        def holder():
            with Var().read():
                yield
        sys.last_value = holder()  # Among the first things that shutdown clears.
        next(sys.last_value)

        is_last, inside = threading.Event(), threading.Event()
        def kernel():
            inside.set()
            threading.Event().wait()
        def take_the_lock():
            is_last.wait()
            run_now("stuck", kernel, (), (), ())
        threading.Thread(target=take_the_lock, daemon=True).start()

        def last():
            is_last.set()
            inside.wait()
        """,
        first="import atexit; atexit.register(lambda: last())",
    )
    assert done.stderr == ""


def test_a_spare_thread_serves_from_the_first_moment_of_exit():
    """Python 3.12 refuses threads a little before it marks the main thread as ended."""
    done = run_engine_script("""
        from aarray_engine.process import threads

        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        threads.SPARES = 1
        threads.reserve()
        threading.Thread.start = refuse
        ran = threading.Event()
        threads.start("late", ran.set)
        print(ran.wait(20))
    """)
    assert (done.stdout, done.stderr) == ("True\n", "")
