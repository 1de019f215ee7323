"""What the report runs, with the most telling first, and what each check has found."""

import importlib.util
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[3]
FREE_MEMORY = "Free MiB on cuda:0"
PYTEST = ("pytest", "pytest_asyncio", "pytest_timeout", "hypothesis")
#: The least patience with a process that is still importing.
STARTING_SECONDS = 60
GROUPS = ("tests", "benchmarks")
BENCHMARKS = "resnet18 minilm decoding chains products tiny_steps pipeline wake_up"


@dataclass
class Check:
    name: str
    #: A generator in `items.py` and its arguments, or "pytest" and paths.
    source: tuple[str, ...]
    shards: int = 1
    is_timed: bool = False  # If so, it has the machine to itself.
    patience: float = 120  # The seconds after which one item counts as hung.

    planned: dict[str, None] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)
    failures: list[tuple[str, str]] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    lacks: set[tuple[str, str]] = field(default_factory=set)  # A package, and a file that needs it.
    rows: list[str] = field(default_factory=list)
    shards_done: set[int] = field(default_factory=set)

    @property
    def missing(self):
        needs = PYTEST if self.source[0] == "pytest" else ()
        return [name.replace("_", "-") for name in needs if not importlib.util.find_spec(name)]

    @property
    def unreached(self):
        return [name for name in self.planned if name not in self.outcomes]

    @property
    def is_done(self):
        return len(self.shards_done) == self.shards

    @property
    def is_clean(self):
        return self.is_done and not (self.failures or self.unreached or self.lacks)


def _pytest(name, files, **options):
    paths = (x if "/" in x else f"tests/cuda/test_{x}.py" for x in files.split())
    return Check(name, ("pytest", *paths), **options)


def listed():
    tests = [
        Check("basics", ("basics",)),
        Check("models", ("models",), shards=3, patience=200),
        _pytest("transfers", "transfers streams exchange startup promises"),
        _pytest("layers", "layers", shards=3),
        _pytest("plans", "plans optim run tests/io/test_gpu.py tests/watching/test_gpu.py"),
        _pytest("differences", "differences"),
        Check("float32", ("operators", "float32"), shards=4),
        _pytest("programs", "programs", shards=4, patience=200),
        _pytest("kernels", "operators_generated", shards=2),
        _pytest("gradients", "operators_gradients", shards=6),
        Check("dtypes", ("operators", "others"), shards=16),
    ]
    # The operator table runs without pytest, and the others need the stand-in or no GPU at all.
    covered = {"operators", "benchmarks", "report", "standin", "mutations", "wheel"}
    paths = {path for check in tests for path in check.source}
    if rest := [
        name
        for path in sorted((ROOT / "tests" / "cuda").glob("test_*.py"))
        if (name := path.stem[5:]) not in covered and f"tests/cuda/{path.name}" not in paths
    ]:
        tests.insert(-1, _pytest("others", " ".join(rest)))
    timed = [Check(name, ("benchmark", name), is_timed=True) for name in BENCHMARKS.split()]
    return [Check("machine", ("machine",)), Check("counts", ("counts",)), *tests, *timed]


def chosen(names, stand_in):
    """The counts come from the stand-in, whichever machine the others use."""
    machine, *others = listed()
    names = {*(names or (["counts"] if stand_in else GROUPS))}
    return [machine, *(x for x in others if names & {x.name, _group(x)})]


def _group(check):
    return None if check.name == "counts" else GROUPS[check.is_timed]
