"""Statements for large arrays: integers that wrap, reductions, products and network layers."""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.programs.calls import edge_values, whole
from tests.programs.model import FAILED, INTEGERS, MAX_SIZE, Close, Model, statement

#: Large enough to be queued, fused, split and compiled under the default settings.
SHAPES = [(260, 516), (140_001,), (4, 33, 1024), (44_000, 3), (5, 32_768)]
DTYPES = [*INTEGERS, "int64", "int64", "int64", "uint8", "uint16", "uint32", "uint64"]

WRAPPING = ["({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} * 3)", "xp.square({0})", "(-{0})"]
#: What a compiler could simplify, if it took their operands never to have wrapped.
ORDERING = [
    *("abs({0})", "xp.sign({0})", "xp.maximum({0}, {1})", "xp.minimum({0}, {1})"),
    *("xp.clip({0}, 0, 100)", "xp.where({0} < 0, {1}, x)", "xp.where({0} >= {1}, x, y)"),
]
BITWISE = ["({0} & {1})", "({0} | {1})", "({0} ^ {1})", "(~{0})"]
DIVIDING = ["({0} // {1})", "({0} % {1})", "({0} << ({1} & 7))", "({0} >> ({1} & 7))"]


class Arithmetic(Model):
    @statement(2)
    def create(self):
        code = self.edge_values(self.pick(SHAPES), self.pick(INTEGERS))
        self.new(f"aa.asarray({code})", eval(code, {"edge_values": edge_values}))

    def edge_values(self, shape, dtype):
        return f"edge_values({shape}, {dtype!r}, seed={self.choose(1000)})"

    def integers(self):
        """An array of integers: usually a whole one, which a compiled loop can step through."""
        term = self.name() if self.choose(4) else self.array()
        if term.value.dtype.kind != "i":
            self.create()
            return self.live[-1]
        return term

    def run_both(self, line, names):
        """Add a line that both NumPy and aarray can run, as `xp`."""
        exec(line, {"xp": np, "edge_values": edge_values, "whole": whole}, names)
        self.lines.append(line.replace("xp.", "aa."))

    def formula(self, depth):
        if not depth:
            return self.pick("xxy")
        forms = self.pick([WRAPPING] * 6 + [BITWISE] if depth % 2 else [ORDERING] * 6 + [WRAPPING])
        form = self.pick(forms if self.choose(100) else DIVIDING)
        return form.format(self.formula(depth - 1), self.formula(self.choose(depth)))

    @statement(16)
    def formulas(self):
        term, dtype = self.integers(), self.pick(DTYPES)
        names, shape = {"x": term.value.astype(dtype)}, term.value.shape
        self.lines.append(f"x = {term}.astype({dtype!r})")
        other = self.edge_values(self.pick([shape, shape, shape[-1:]]), dtype)
        self.run_both(f"y = xp.asarray({other})", names)
        # An operand that no loop can step through would keep a longer chain from compiling.
        is_apart = self.choose(4)
        self.wait_for("x", is_apart)
        for _ in range(self.pick([4, 8, 12])):
            self.run_both(f"z = {self.formula(self.pick([2, 2, 2, 3, 4]))}", names)
            result = self.pick(["int64", "int64", "int32", "float64"])
            inputs = [term] if re.search(r"\bx\b", self.lines[-1]) else []
            self.new(f"z.astype({result!r})", names["z"].astype(result), inputs)
        self.lines.append("del x, y, z")
        self.wait_for(self.live[-1], is_apart)

    def wait_for(self, name, is_wanted):
        if is_wanted:
            self.lines.append(f"await outcome({name}.wait_to_read())")

    @statement(5)
    def reduce(self):
        """Sums of small whole floats are exact, in any order."""
        term = self.integers()
        x, how = term.value, self.pick(["sum", "sum", "max", "min", "prod", "argmax"])
        axis = self.pick([None, -1, *range(x.ndim)])
        call = f".{how}(axis={axis}, keepdims=True)"
        if how in ("prod", "argmax") or self.choose(3) == 0:
            self.new(f"({term} | 1){call}", eval(f"(x | 1){call}"), [term])
        else:
            names = {"x": whole(x)}
            self.lines.append(f"x = whole({term})")
            self.run_both(f"x = (x * x - 1){call}{self.pick(['', ' - x'])}", names)
            self.new("x.astype('int32')", names["x"].astype("int32"), [term])
            self.lines.append("del x")

    @statement(4)
    def average(self):
        """Of fractions, whose rounding errors must not pile up along any axis."""
        term, how = self.integers(), self.pick(["sum", "mean", "nanmean", "linalg.vector_norm"])
        axis = self.pick([None, *range(term.value.ndim)])
        code = f"(({term} & 3) + 100).astype('float32') / 255"
        self.lines.append(f"see(aa.{how}({code}, axis={axis}, keepdims=True).numpy())")
        x = (((term.value & 3) + 100).astype("float32") / 255).astype("float64")
        exact = eval(f"np.{how}")(x, axis=axis, keepdims=True)
        self.expected.append(FAILED if term.mark.failed else Close(exact.astype("float32")))

    @statement(3)
    def matmul(self):
        term = self.integers()
        length, names = term.value.shape[-1], {"x": term.value}
        columns = min(self.pick([1, 3, 8]), MAX_SIZE // length)
        other = self.edge_values((length, columns), self.pick(INTEGERS))
        self.lines.append(f"x = {term}")
        self.run_both(f"y = xp.asarray({other})", names)
        self.run_both(f"y = {self.pick(['x @ y', 'whole(x) @ whole(y)'])}", names)
        self.new("y.astype('int64')", names["y"].astype("int64"), [term])
        self.lines.append("del x, y")

    @statement(4)
    def layers(self):
        """Run twice, since a write to a weight must reach any copy that was made of it."""
        term = self.integers()
        shape = self.pick([(1, 8, 24, 24), (2, 3, 30, 34), (1, 16, 16, 20)])
        size, outputs = int(np.prod(shape)), self.pick([shape[1], 16])
        if term.value.size < size:
            return
        names = {"x": whole(term.value).reshape(-1)[:size].reshape(shape)}
        self.lines.append(f"x = whole({term}).reshape(-1)[:{size}].reshape({shape})")
        weights = {"w": (outputs, shape[1], 3, 3), "b": (outputs,), "m": (32, shape[3])}
        for name, lengths in weights.items():
            code = self.edge_values(lengths, "int8")
            self.run_both(f"{name} = whole(xp.asarray({code}))", names)
        layers = [layer for layer in LAYERS if self.choose(2)]
        code, model = "aa.nn.conv2d(x, w, b, padding=1)", "_convolved(x, w) + b[:, None, None]"
        for layer, modelled in layers:
            if outputs == shape[1] or "+ x" not in layer:
                code, model = layer.format(code), modelled.format(f"({model})")
        for _ in range(2):
            value = eval(model, globals(), names)
            self.new(f"({code} * 4).astype('int32')", (value * 4).astype("int32"), [term])
            self.run_both(f"{self.pick('wbm')} += 1", names)
        self.lines.append("del x, w, b, m")


#: In an order in which any of them fit together, each with its model.
LAYERS = [
    (
        "aa.nn.batch_norm({}, b, aa.full_like(b, 3.75), b, b, eps=0.25)",
        "({} - b[:, None, None]) / 2 * b[:, None, None] + b[:, None, None]",
    ),
    ("({} + x)", "{} + x"),
    ("aa.nn.relu({})", "np.maximum({}, 0)"),
    ("aa.nn.linear({}, m)", "{} @ m.T"),
    ("aa.nn.max_pool2d({}, 2)", "_windows({}, 2, 2).max((-2, -1))"),
    ("aa.nn.avg_pool2d({}, 2)", "_windows({}, 2, 2).mean((-2, -1))"),
]


def _windows(x, size, stride):
    return sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def _convolved(x, weight):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.einsum("nchwij,ocij->nohw", _windows(padded, 3, 1), weight, optimize=True)
