import asyncio
import contextlib
import random
import sys
from functools import partial

import pytest

from aarray_engine import Hold, Var, configure, push, scope, stats, submit, wait_all
from tests.support.engine import Call, in_thread, nothing

ACCOUNTS, ROUNDS = 4, 250


@pytest.fixture
def tiny_switch_interval():
    configure(switch_interval=0, workers=3)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(max(usual, 0.005) + 1e-7)  # A worker may have shortened it just then.


def test_threads_and_loops_keep_a_ledger_balanced(mode, tiny_switch_interval):
    variables, balances = [Var() for _ in range(ACCOUNTS)], [0] * ACCOUNTS
    transfers, totals = [], []

    def transfer(source, target):
        before = balances[source], balances[target]
        balances[source] = before[0] - 1
        transfers.append((source, target))
        balances[target] = before[1] + 1

    async def transfer_slowly(source, target):
        balances[source] -= 1
        await asyncio.sleep(0)
        transfers.append((source, target))
        balances[target] += 1

    def audit():
        totals.append(sum(balances))

    async def read_hold():
        async with Hold(variables, [], nothing):
            await push(audit, reads=variables)

    async def on_loop(seed):
        rng = random.Random(seed)
        async with scope():
            for _ in range(ROUNDS):
                pair = rng.sample(range(ACCOUNTS), 2)
                chosen = [variables[i] for i in pair]
                task = push(partial(rng.choice([transfer, transfer_slowly]), *pair), chosen, chosen)
                waiting = asyncio.create_task(rng.choice([read_hold, lambda t=task: t])())
                await asyncio.sleep(0)
                if rng.random() < 0.5:
                    waiting.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await waiting

    def in_plain_thread(seed):
        rng = random.Random(seed)
        for _ in range(ROUNDS):
            pair = rng.sample(range(ACCOUNTS), 2)
            submit("audit", Call(audit), variables, droppable=rng.random() < 0.5)
            with Hold([], [variables[i] for i in pair], nothing):
                transfer(*pair)
            variables[pair[0]].wait_to_write().result()

    futures = [in_thread(partial(asyncio.run, on_loop(seed))) for seed in (0, 1)]
    futures += [in_thread(partial(in_plain_thread, seed)) for seed in (2, 3)]
    for future in futures:
        future.result(50)
    wait_all().result()
    assert len(transfers) == 4 * ROUNDS
    assert set(totals) == {0}
    for i, var in enumerate(variables):
        assert balances[i] == sum((target == i) - (source == i) for source, target in transfers)
        assert var.version == sum(i in pair for pair in transfers)
    assert (stats()["pending"], stats()["waiters"]) == (0, 0)
