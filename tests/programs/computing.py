"""Statements that compute, write, make views and drop arrays."""

import contextlib

import numpy as np

from tests.programs.model import FAILED, INTEGERS, MAX_SIZE, SHAPES, Model, Term, statement

BINARY = ["add", "subtract", "multiply", "maximum"]


class Basics(Model):
    @statement(8)
    def binary(self):
        a = self.array()
        b, op = self.operand_or_scalar(a), self.pick(BINARY)
        self.new(f"aa.{op}({a}, {b})", getattr(np, op)(a.value, b.value), [a, b])

    @statement(4)
    def expression(self):
        """Its intermediate values have no name, so fusion need not store them."""
        a = self.array()
        b, c = self.operand_or_scalar(a), self.operand(a)
        form = self.pick(["({0} + {1}) * {2} - {0}", "-({0} * {1}) + ({2} - {0}) * ({0} + 1)"])
        value = eval(form.format(*"abc"), {"a": a.value, "b": b.value, "c": c.value})
        self.new(form.format(a, b, c), value, [a, b, c])

    @statement(6)
    def in_place(self):
        target = self.array()
        other, sign = self.operand_or_scalar(target), self.pick("+-*")
        result = eval(f"a {sign} b", {"a": target.value, "b": other.value})
        self.write(f"{target}[...] {sign}= {other}", target, result, [target, other])

    @statement(4)
    def binary_out(self):
        target = self.array()
        a, b = self.operand(target), self.operand_or_scalar(target)
        op, req = self.pick(BINARY), self.pick(["write", "write", "add", "null"])
        code = f"aa.{op}({a}, {b}, out={target}, req={req!r})"
        self.write(code, target, getattr(np, op)(a.value, b.value), [a, b], req)

    @statement(4)
    def set_item(self):
        target = self.array()
        source = self.operand(target)
        if source.place() == target.place():
            self.lines.append(f"{target}[...] = {source}")
        else:
            self.write(f"{target}[...] = {source}", target, source.value, [source])

    @statement(3)
    def assign(self):
        req = self.pick(["write", "add"])
        targets = [self.array() for _ in range(self.pick([1, 2]))]
        pairs = [(target, self.operand(target)) for target in targets]
        if not all(np.can_cast(s.value.dtype, t.value.dtype, "same_kind") for t, s in pairs):
            return
        listed = [", ".join(map(str, side)) for side in zip(*pairs, strict=True)]
        self.lines.append(f"see(aa.assign([{listed[0]}], [{listed[1]}], req={req!r}))")
        skipped = any(self.is_skipped(target, [source], req) for target, source in pairs)
        self.expected.append(FAILED if skipped else None)
        if not skipped:
            for target, value in [(target, source.value.copy()) for target, source in pairs]:
                self.store(target, value, req)

    @statement(2)
    def create(self):
        shape, dtype = self.pick(SHAPES), self.pick([*INTEGERS, "float64"])
        code = f"np.arange({np.prod(shape)}, dtype={dtype!r}).reshape({shape}) + {self.count % 50}"
        self.new(f"aa.asarray({code})", eval(code))

    @statement(3)
    def view(self):
        term = self.array()
        self.bind(term.code, term.value, term.mark)

    @statement(2)
    def reshape(self):
        term = self.array()
        rows = self.pick([n for n in range(1, 7) if term.value.size % n == 0])
        shape = self.pick([(rows, -1), (-1,), (-1, 1, rows)])
        try:
            self.bind(f"{term}.reshape({shape})", term.value.reshape(shape, copy=False), term.mark)
        except ValueError:
            self.new(f"{term}.reshape({shape})", term.value.reshape(shape), [term])

    @statement(2)
    def reinterpret(self):
        term = self.array()
        if term.value.dtype.kind == "i":
            with contextlib.suppress(ValueError):  # Not every view has a contiguous last axis.
                term = term.then(f".view({self.pick(INTEGERS)!r})")
                if term.value.size > MAX_SIZE:
                    return
                # A GPU refuses a misaligned view, as tests/cuda/test_differences.py checks.
                if term.value.flags.aligned or self.devices == ["cpu"]:
                    self.bind(term.code, term.value, term.mark)

    @statement(1)
    def cast(self):
        term, dtype = self.array(), self.pick([*INTEGERS, "float64"])
        if term.value.dtype.kind == "i":
            self.new(f"{term}.astype({dtype!r})", term.value.astype(dtype), [term])

    @statement(2)
    def reduce(self):
        term = self.array()
        if term.value.dtype.kind == "i":
            axis = self.pick([None, *range(term.value.ndim)])
            result = term.value.sum(axis, keepdims=True)
            self.new_or_out(f"aa.sum({term}, axis={axis}, keepdims=True", result, [term])

    @statement(2)
    def matmul(self):
        a = self.array()
        b = self.operand(a)
        if len(a.value) * len(b.value) > MAX_SIZE:
            return
        if a.value.ndim == 2 == b.value.ndim and a.value.shape[1] == b.value.shape[1]:
            result = a.value @ b.value.T
            if result.dtype.kind == "i":
                self.new_or_out(f"aa.matmul({a}, {b}.T", result, [a, b])

    @statement(7)
    def delete(self):
        if len(self.live) > 1:
            self.lines.append(f"del {self.live.pop(self.pick(range(len(self.live))))}")

    @statement(2)
    def snapshot(self):
        self.see(self.array())

    @statement(3)
    def stall(self):
        """Keeps later work on the array in line until the program next yields."""
        name = self.name()
        self.lines.append(f"aa.engine.push(nothing, reads=[{name}.var], writes=[{name}.var])")


class Indexing(Model):
    @statement(2)
    def gather(self):
        term = self.array()
        rows = [self.choose(len(term.value)) for _ in range(self.pick([2, 3, 4]))]
        self.new(f"{term}[{rows}]", term.value[rows], [term])

    @statement(2)
    def scatter(self):
        target = self.array()
        rows = sorted({self.choose(len(target.value)) for _ in range(2)})
        source = self.operand(Term("", target.value[rows], target.mark))
        if np.can_cast(source.value.dtype, target.value.dtype, "same_kind"):
            self.lines.append(f"{target}[{rows}] = {source}")
            if source.mark.failed or target.mark.failed:
                target.mark.failed = True
            else:
                target.value[rows] = source.value.copy()

    @statement(2)
    def select(self):
        a = self.array()
        b = self.operand(a)
        result = np.where(a.value > 9, a.value, b.value)
        self.new(f"aa.where({a} > 9, {a}, {b})", result, [a, b])

    @statement(1)
    def join(self):
        a = self.array()
        b = self.operand(a)
        if a.value.shape == b.value.shape and a.value.size <= 24:
            self.new(f"aa.concat([{a}, {b}])", np.concatenate([a.value, b.value]), [a, b])
