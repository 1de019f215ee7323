"""A statement that compiles other statements, and calls them again after their arrays change."""

from tests.programs.computing import Basics, Indexing
from tests.programs.model import Model, Term, statement
from tests.programs.waiting import Failures, Holds

INSIDE = [
    *(Basics.binary, Basics.expression, Basics.in_place, Basics.binary_out) * 3,
    *(Basics.set_item, Basics.assign, Basics.view, Basics.delete) * 2,
    *(Basics.create, Basics.reshape, Basics.reinterpret, Basics.cast, Basics.reduce, Basics.matmul),
    *(Indexing.gather, Indexing.scatter, Indexing.select, Indexing.join),
]
BETWEEN = [Basics.in_place, Basics.set_item, Basics.stall, Basics.snapshot, Holds.write_hold]
FAILING = [Failures.failed_array, Failures.failed_kernel]


class Compiling(Model):
    @statement(8)
    def compiled(self):
        """Its arguments often overlap each other, and the arrays that it closes over."""
        closed_over = [term for term in self.live if self.choose(3) == 0]
        arguments = [self.array() for _ in range(self.pick([1, 2, 3]))]
        failing = FAILING if self.choose(3) == 0 else []
        self.count += 1
        name, choices, first_body = f"f{self.count}", [], None
        for _ in range(self.pick([2, 3])):
            body, results = self.model_call(closed_over, arguments, INSIDE + failing, choices)
            if first_body is None:
                parameters = [f"p{position}" for position in range(len(arguments))]
                parameters += [f"{term}={term}" for term in closed_over]
                self.lines += ["@aa.compile", f"def {name}({', '.join(parameters)}):"]
                self.lines += [f"    {line}" for line in body]
                first_body = body
            assert body == first_body
            self.lines.append(f"results = {name}({', '.join(map(str, arguments))})")
            for position, term in enumerate(results):
                if self.choose(4):
                    self.bind(f"results[{position}]", term.value, term.mark)
            if self.choose(4) == 0:
                self.lines.append("await cancel(results[0].numpy(), turns=1)")
            self.lines.append("del results")
            for _ in range(self.choose(3)):
                self.pick(BETWEEN + failing)(self)
            arguments[0] = self.another(arguments[0], [*closed_over, *arguments[1:]])
        self.lines.append(f"del {name}")

    def another(self, term, others):
        """Other values with the same signature, if that is easy."""
        shares = any(other.mark is term.mark for other in others)
        if shares or term.mark.may_be_sparse or not term.value.flags.c_contiguous:
            return term
        self.new(f"{term} + 1", term.value + 1, [term])
        return self.live[-1]

    def model_call(self, closed_over, arguments, statements, choices):
        """Gives its lines and results. The first call makes `choices`, and the rest repeat them."""
        outer = self.choose, self.live, self.lines, self.expected, self.count
        repeated = iter([*choices])

        def choose(options):
            if (choice := next(repeated, None)) is None:
                choices.append(choice := outer[0](options))
            return choice

        given = [Term(f"p{at}", term.value, term.mark) for at, term in enumerate(arguments)]
        self.choose, self.live, self.lines, self.expected = choose, closed_over + given, [], []
        self.count = 100_000  # Its names hide none from outside.
        for _ in range(self.pick([1, 3, 6, 12])):
            self.pick(statements)(self)
        results = [self.array() for _ in range(self.pick([1, 2, 3]))]
        body = [line.removeprefix("see") for line in self.lines]
        body.append(f"return [{', '.join(map(str, results))}]")
        self.choose, self.live, self.lines, self.expected, self.count = outer
        return body, results
