"""The NumPy model that runs while a program is written: operands, writes, failures and reads."""

from dataclasses import dataclass

import numpy as np

FAILED = "failed"
#: Products and joins of large arrays would otherwise grow until they fill the memory.
MAX_SIZE = 1 << 19
INTEGERS = ["int32", "int64", "int16", "int8"]
SHAPES = [(4, 6), (6, 6), (24,), (2, 3, 4)]

#: By number of axes.
LAYOUTS = {
    1: [None, "A4a", "A5a"],
    2: [None, "ba", "aB4b", "BA2a3b2a"],
    3: [None, "acb", "cab", "aBc2b", "CbA3c2a"],
}


def statement(weight):
    def mark(method):
        method.weight = weight
        return method

    return mark


@dataclass
class Mark:
    """The model of a variable, which an array and its views share."""

    nbytes: int
    failed: bool = False
    recoverable: bool = True
    may_be_sparse: bool = False


@dataclass
class Close:
    """A value that may be off by rounding."""

    value: np.ndarray
    tolerance: float = 2e-6


@dataclass
class Term:
    """An expression in the program, and its value in the model."""

    code: str
    value: object
    mark: Mark

    def __str__(self):
        return self.code

    def then(self, suffix):
        return Term(self.code + suffix, eval(f"x{suffix}", {"x": self.value}), self.mark)

    def place(self):
        """Equal for views of the same elements."""
        x = self.value
        strides = [step for step, length in zip(x.strides, x.shape, strict=True) if length > 1]
        return x.ctypes.data, x.shape, x.dtype, strides


class Model:
    """`choose(n)` gives a number below `n`. Arrays may visit `devices`."""

    def __init__(self, choose, devices):
        self.choose = choose
        self.devices = devices
        self.lines = []
        self.expected = []
        self.live = []
        self.count = 0
        self.tally = 0

    # Choosing operands

    def pick(self, options):
        return options[self.choose(len(options))]

    def name(self):
        """Often the latest, so that chains form."""
        return self.pick(self.live[-1:] * 2 + self.live)

    def window(self, term, shape):
        """A view of `term` with the given lengths, in steps of either sign."""
        slices = []
        for have, want in zip(term.value.shape, shape, strict=True):
            step = self.pick([step for step in (1, -1, 2, -2) if (want - 1) * abs(step) < have])
            reach = (want - 1) * abs(step)
            low = self.pick(range(have - reach))
            start, stop = (low, low + reach + 1) if step > 0 else (low + reach, low - 1)
            slices.append(f"{start}:{stop if stop >= 0 else ''}:{step}")
        return term.then(f"[{', '.join(slices)}]")

    def array(self):
        """A name, or a view of one."""
        term = self.name()
        if self.pick([False, False, False, True]):
            term = term.then(".T")
        if self.pick([False, False, True]):
            term = self.shrunk(term)
        return term

    def shrunk(self, term):
        lengths = [max(length - self.pick([1, 0, 2, 3]), 1) for length in term.value.shape]
        return self.window(term, lengths)

    def layout(self, term):
        return self.pick(LAYOUTS.get(term.value.ndim, [None]))

    def operand(self, partner):
        """An array that broadcasts to `partner`, and often overlaps it."""
        shape = partner.value.shape
        relatives = [term for term in self.live if term.mark is partner.mark]
        term = self.pick(relatives + self.live)
        if term.value.shape == shape and self.pick([True, False]):
            return term
        if self.pick([False, False, True]):
            term = term.then(".T")
        while term.value.ndim > len(shape):
            term = term.then(f"[{self.pick(range(len(term.value)))}]")
        pairs = zip(term.value.shape, shape[-term.value.ndim :], strict=True)
        return self.window(term, [want if want <= have else 1 for have, want in pairs])

    def operand_or_scalar(self, partner):
        scalar = self.pick([None, None, None, 3, -1])
        return self.operand(partner) if scalar is None else Term(str(scalar), scalar, Mark(0))

    # The model of new arrays, writes and reads

    def bind(self, code, value, mark):
        self.count += 1
        self.live.append(Term(f"v{self.count}", value, mark))
        self.lines.append(f"v{self.count} = {code}")

    def new(self, code, value, inputs=(), fails=False, sparse=None):
        if np.size(value) > MAX_SIZE:
            return
        value = np.array(value, order="C")
        failed = fails or any(term.mark.failed for term in inputs)
        if sparse is None:
            sparse = any(term.mark.may_be_sparse for term in inputs)
        self.bind(code, value, Mark(value.nbytes, failed, not failed, sparse))

    def write(self, code, target, result, inputs, req="write"):
        if not np.can_cast(result.dtype, target.value.dtype, "same_kind"):
            return
        self.lines.append(code)
        if req == "null":
            return
        if self.is_skipped(target, inputs, req):
            target.mark.failed = True
        else:
            self.store(target, result.copy(), req)

    def is_skipped(self, target, inputs, req):
        keeps_some = req == "add" or target.value.nbytes < target.mark.nbytes
        return any(term.mark.failed for term in inputs) or (keeps_some and target.mark.failed)

    def store(self, target, result, req):
        target.value[...] = target.value + result if req == "add" else result
        target.mark.failed, target.mark.recoverable = False, True

    def new_or_out(self, call, result, inputs):
        """Finish `call`, which lacks its last bracket, with or without an `out=`."""
        target = self.operand(Term("", result, inputs[0].mark))
        if target.value.shape != result.shape or self.pick([True, False]):
            self.new(f"{call})", result, inputs)
        else:
            req = "write" if call.startswith("aa.sum") else self.pick(["write", "add", "null"])
            options = "" if req == "write" else f", req={req!r}"
            self.write(f"{call}, out={target}{options})", target, result, inputs, req)

    def expect(self, term):
        self.expected.append(FAILED if term.mark.failed else term.value.copy())

    def see(self, term):
        self.lines.append(f"see({term}.numpy())")
        self.expect(term)
