"""The mutations still fit the sources. Also, cases that only a mutation showed to be missing."""

import numpy as np

import aarray as aa
from aarray_engine.order.operation import VarState
from tests.soak import mutations
from tests.support.engine import elsewhere, nothing
from tests.support.lines import join, leave
from tests.support.waiting import occupy

LARGE = 1 << 17


def test_each_mutation_changes_one_place_and_names_tests_that_exist():
    sources = mutations.read_sources(mutations.ROOT)
    for mutation in mutations.MUTATIONS.values():
        file, source = mutations.find(mutation, sources)
        compile(source.replace(mutation.right, mutation.wrong), file, "exec")
        for test in mutation.tests.split():
            assert (mutations.ROOT / test.partition("::")[0]).is_file()


def test_a_withdrawal_lets_no_reader_past_a_writer():
    line = VarState()
    writer, early = join(writes=[line]), join([line])
    withdrawn, late = join(writes=[line]), join([line])
    assert leave(withdrawn) == []
    assert leave(writer) == [early, late]


def test_a_small_read_waits_for_a_write_that_has_a_reader_behind_it(gate):
    x = aa.zeros(2)
    occupy(gate, reads=[x])
    x += 1
    aa.engine.push(nothing, reads=[x.var])
    doubled = x * 2
    gate.set()
    assert doubled.tolist().result() == [2, 2]


def test_a_reader_stays_behind_a_writer_that_waits_for_readers():
    line = VarState()
    early, writer, late = join([line]), join(writes=[line]), join([line])
    assert late.blocked
    assert leave(early) == [writer]
    assert leave(writer) == [late]


def test_a_priority_starts_nothing_before_its_turn(gate):
    x = aa.zeros(2)
    occupy(gate, writes=[x])
    with aa.priority(5):
        x += 1
    aa.engine.push(nothing).result()  # The other worker would have taken those first.
    assert not x._chunk.buffer.any()
    gate.set()
    assert x.tolist().result() == [1, 1]


def test_a_write_after_a_read_in_one_group_waits_for_other_readers(gate, no_clock):
    x = aa.asarray(np.zeros(LARGE, "float32"))
    occupy(gate, reads=[x])
    y = x + 1
    x += y
    y.wait_to_read().result()
    aa.engine.push(nothing).result()
    assert not x._chunk.buffer.any()
    gate.set()
    assert x[0].item().result() == 1


def test_a_write_after_a_read_in_one_group_keeps_later_readers_out(no_clock):
    x = aa.asarray(np.zeros(LARGE, "float32"))
    x += x + 1
    assert elsewhere(lambda: x[0].item().result()) == 1
