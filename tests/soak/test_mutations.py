"""The mutations still fit the sources. Also, cases that only a mutation showed to be missing."""

import aarray as aa
from aarray_engine.order.operation import VarState
from tests.soak import mutations
from tests.support.lines import join, leave
from tests.support.waiting import occupy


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
    first, second = x * 2, x * 3
    gate.set()
    assert (first.tolist().result(), second.tolist().result()) == ([2, 2], [3, 3])
