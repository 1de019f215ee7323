from tests.ops.table import SHAPES, SHAPES_WITH_AXES, Case
from tests.support.dtype_rules import total


def product(name, args, options=None, shapes=SHAPES_WITH_AXES, **others):
    return Case(name, args, options or {}, shapes=shapes, tolerance=64, **others)


def two(d):
    return [d(), d()]


def triples(d):
    return [d((3, *d.shape)), d((3, *d.shape))]


CASES = [
    product("dot", lambda d: [d(), d((2, d.shape[-1], 3))]),
    product("inner", two, shapes=SHAPES),
    product("vdot", two, shapes=SHAPES),
    product("vecdot", lambda d: [d(), d(d.shape[1:])], {"axis": -2}),
    product("linalg.vecdot", two),
    product("tensordot", lambda d: [d(), d(d.shape[::-1]), ([0, 2], [2, 0])]),
    product("linalg.tensordot", lambda d: [d(), d(d.shape[1:])]),
    product("linalg.matmul", lambda d: [d(), d(d.shape[-1:])]),
    product("einsum", lambda d: ["bij,bkj->kbi", d(), d()]),
    product("outer", two, shapes=[(2, 3), (), (0,)]),
    product("linalg.outer", two, shapes=[(4,), (0,)]),
    product("kron", lambda d: [d(), d((2, 3))], shapes=SHAPES),
    product("cross", lambda d: [*triples(d), 0, 0, -1], shapes=[(4,), (), (0,)], kinds="iufc"),
    product("linalg.cross", triples, {"axis": -2}, shapes=[(4,), (0,)], kinds="iufc"),
    product("trace", lambda d: [d(), 1, 2, 0], dtype=total),
    product("linalg.trace", lambda d: [d()], {"offset": -1}, dtype=total),
    Case("linalg.diagonal", options={"offset": 1}, shapes=SHAPES_WITH_AXES),
    Case("linalg.matrix_transpose", shapes=SHAPES_WITH_AXES),
]
