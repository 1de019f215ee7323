"""Breaks the order of work on purpose, in a copy of the tree, to see that `make test` notices."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SOURCES = ("aarray", "engine")
ADDED = "tests/soak/test_mutations.py"
ORDER = "tests/promises/test_order.py"
GROUPS = "tests/engine/test_groups.py"
FUSION = "tests/cpu/test_fusion.py"


class Mutation(NamedTuple):
    right: str  # It occurs once in the sources, in whichever file.
    wrong: str
    tests: str  # Those likeliest to notice.


MUTATIONS = {
    "a writer does not wait for readers": Mutation(
        "if turn is None or turn.exclusive or exclusive:",
        "if turn is None or turn.exclusive:",
        ORDER,
    ),
    "a reader joins an earlier turn, past a writer": Mutation(
        "turn = last = line.last_turn\n",
        "turn = last = line.last_turn\n"
        "            if last and last.previous and not (last.previous.exclusive or exclusive):\n"
        "                turn = last.previous\n",
        f"{ADDED}::test_a_reader_stays_behind_a_writer_that_waits_for_readers",
    ),
    "a writer that withdraws lets readers past an earlier one": Mutation(
        "if before.previous is None:",
        "if True:",
        f"{ADDED}::test_a_withdrawal_lets_no_reader_past_a_writer",
    ),
    "a priority overtakes a dependency": Mutation(
        "if not group.blocked:\n                    free",
        "group.blocked *= group.priority <= 0\n"
        "                if not group.blocked:\n                    free",
        f"{ADDED}::test_a_priority_starts_nothing_before_its_turn",
    ),
    "inline work ignores a pending reader": Mutation(
        "var.last_turn is None\n",
        "(var.last_turn is None or not var.last_turn.exclusive)\n",
        ORDER,
    ),
    "inline work ignores a writer that has readers behind it": Mutation(
        "turn.exclusive or turn.previous is not None",
        "turn.exclusive",
        f"{ADDED}::test_a_small_read_waits_for_a_write_that_has_a_reader_behind_it",
    ),
    "a job is dropped though a later one needs it": Mutation(
        "lease.needs.append(kept.lease)",
        "pass",
        "tests/promises/test_backlog.py",
    ),
    "a reorder shares its turn with readers": Mutation(
        "group.work, group.alone = work, alone",
        "group.work = work",
        "tests/layout/test_ordering.py",
    ),
    "wait_to_write does not wait for readers": Mutation("op.follow(reader)", "pass", ORDER),
    "a later step takes no lock on what it reads": Mutation("unjoined.append(var)", "pass", GROUPS),
    "a later step writes in a turn that it shares": Mutation(
        "len(turn.members) > 1",
        "False",
        f"{ADDED}::test_a_write_after_a_read_in_one_group_waits_for_other_readers",
    ),
    "a later step's write leaves its turn shared": Mutation(
        "group.turns[var].exclusive = True",
        "pass",
        f"{ADDED}::test_a_write_after_a_read_in_one_group_keeps_later_readers_out",
    ),
    "an await sees a later step": Mutation("group.modes = None  #", "pass  #", GROUPS),
    "a group lets readers in before its last write": Mutation(
        "written.difference_update(var for step in self._left for var in step.writes)",
        "pass",
        GROUPS,
    ),
    "a value that later work reads is not stored": Mutation(
        "var.last_turn is first_turn or var.last_turn is turns.get(var)", "True", FUSION
    ),
    "a step moves ahead of the write that it reads": Mutation(
        "[last_write[chunk] for chunk in reads if chunk in last_write]", "[]", FUSION
    ),
    "a write moves ahead of an earlier read": Mutation(
        "after += (stage for chunk in writes for stage in users.get(chunk, ()))", "pass", FUSION
    ),
    "fusion runs overlapping views tile by tile": Mutation(
        "not self._keeps_elements_apart(slots)", "False", FUSION
    ),
    "a layer's follower moves ahead of a write": Mutation(
        "not start <= at < position", "True", "tests/onednn/test_chains.py"
    ),
    "work does not wait for what a GPU has launched": Mutation(
        "self.launchers.busy and streams.follow_launches(op)",
        "False",
        "tests/cuda/test_streams.py",
    ),
    "sparse work waits for its first operand only": Mutation(
        "kernel, readers, arrays, out",
        "kernel, readers, arrays[:1], out",
        "tests/sparse/test_ordering.py",
    ),
}


def read_sources(tree):
    files = (file for name in SOURCES for file in (tree / name).rglob("*.py"))
    return {file: file.read_text("utf-8") for file in files}


def find(mutation, sources):
    """The file to change, and its text."""
    found = [item for item in sources.items() for _ in range(item[1].count(mutation.right))]
    if len(found) != 1:
        raise LookupError(
            f"{mutation.right!r} occurs {len(found)} times in the sources, and not once. "
            "Update its row in tests/soak/mutations.py."
        )
    return found[0]


def first_failure(tree, tests):
    """The first of `tests` that fails in `tree`, or None."""
    paths = os.pathsep.join(map(str, (tree, tree / "engine")))
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "--tb=no", "-rfE", *tests]
    environment = {**os.environ, "PYTHONPATH": paths, "COLUMNS": "500"}
    done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    failed = re.search(r"^(?:FAILED|ERROR) (\S+::.*?)(?: - .*)?$", done.stdout, re.MULTILINE)
    if failed is None:
        sys.exit(f"pytest could not run {tests}:\n{done.stdout}{done.stderr}")
    return failed[1]


def noticed_by(tree, mutation):
    """A test that fails with the mutation, or None."""
    file, source = find(mutation, read_sources(tree))
    file.write_text(source.replace(mutation.right, mutation.wrong), "utf-8")
    try:
        return first_failure(tree, mutation.tests.split())
    finally:
        file.write_text(source, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="?", default="", help="only mutations with these in their name"
    )
    chosen = [name for name in MUTATIONS if parser.parse_args().words in name]
    if not chosen:
        parser.error("no mutation has those words in its name")
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        for name in (*SOURCES, "tests"):
            shutil.copytree(ROOT / name, tree / name)
        shutil.copy(ROOT / "pyproject.toml", tree)
        found = {}
        for name in chosen:
            found[name] = noticed_by(tree, MUTATIONS[name])
            print(f"{name}: {found[name] or 'NO TEST NOTICED'}", flush=True)
        if None in found.values():
            sys.exit("Add a test for each mutation that none noticed.")
        if failed := first_failure(tree, sorted(set(found.values()))):
            sys.exit(f"{failed} fails with no mutation too, so it shows nothing.")


if __name__ == "__main__":
    main()
