"""The report, as Markdown that can be attached to a bug report."""

import re
from collections import Counter

#: Later failures of a check get one line each, since most will have the same cause.
MAX_DETAILED = 10
MAX_CHARACTERS = 6500
MAX_NAMED = 5


def _fenced(text):
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 3)
    return f"{fence}text\n{text.strip()}\n{fence}"


def lacking(checks):
    if blocked := [check for check in checks if check.missing]:
        yield (
            f"These packages are not installed: {', '.join(blocked[0].missing)}. So these checks "
            f"cannot run: {', '.join(check.name for check in blocked)}. The others can."
        )
    for package, file in sorted({pair for check in checks for pair in check.lacks}):
        yield f"Tests of {file} were skipped, because {package} is not installed."


def _unreached(check):
    if check.missing:
        return "All: it needs packages"
    if not check.planned:
        return "All"
    return str(len(check.unreached))


def _figures(checks):
    if rows := [row for check in checks if not check.is_timed for row in check.rows]:
        yield "## Counts"
        yield "\n".join(["| Work | Found | Target | |", "|---|---|---|---|", *rows])
    if rows := [row for check in checks if check.is_timed for row in check.rows]:
        yield "## Benchmarks"
        yield "\n".join(["| Work | Measure | Ratio | Target | Figures |", "|---" * 5 + "|", *rows])


def _outcomes(checks):
    lines = ["| Check | Passed | Failed | Skipped | Not reached |", "|---" * 5 + "|"]
    for check in checks:
        tally = Counter(check.outcomes.values())
        numbers = " | ".join(str(tally[kind]) for kind in ("passed", "failed", "skipped"))
        lines.append(f"| {check.name} | {numbers} | {_unreached(check)} |")
    yield "## Checks"
    yield "\n".join(lines)
    yield from lacking(checks)
    if checks[0].failures:
        yield f"Nothing else could run: {_last_line(checks[0].failures[0][1])}"
    elif left := [x for x in checks if not x.missing and _unreached(x) != "0"]:
        names = " ".join(check.name for check in left)
        yield f"Some checks did not reach their end. To run those, add `--only {names}`."


def _last_line(details):
    lines = details.strip().splitlines() or [""]
    return next((x for x in reversed(lines) if re.search(r"Error\b", x)), lines[0])[:400].strip()


def _failures(checks):
    for check in checks:
        for name, details in check.failures[:MAX_DETAILED]:
            yield f"### A failure in {check.name}"
            yield _fenced(f"{name}\n\n{details[-MAX_CHARACTERS:]}")
        if others := check.failures[MAX_DETAILED:]:
            yield f"### {len(others)} more in {check.name}"
            yield _fenced("\n".join(f"{name}: {_last_line(details)}" for name, details in others))
        if left := check.unreached:
            yield f"### The first of {len(left)} that {check.name} did not reach"
            yield _fenced("\n".join(left[:MAX_NAMED]))


def summary(checks):
    return "\n\n".join([*_outcomes(checks), *_figures(checks)]) + "\n"


def report(checks, stand_in, seconds):
    parts = [f"# aarray on {'the stand-in for CuPy' if stand_in else 'a GPU'}"]
    if stand_in:
        parts.append("No GPU ran this, so a time here says nothing of one.")
    facts = checks[0].facts | {"Duration": f"{seconds:.0f} s"}
    parts += [
        "\n".join(f"- {name}: {value}" for name, value in facts.items()),
        summary(checks).strip(),
    ]
    if details := [*_failures(checks)]:
        parts += ["## Details", *details]
    return "\n\n".join(parts) + "\n"
