"""Right loops in four styles, and slips planted in their syntax trees by rules that know nothing of `check`."""

import ast
import copy
from itertools import islice

import numpy as np

import gradfit

ONE_FEATURE = [1.3, 2.1, 0.4, 3.2, 2.6, 1.8, 0.9]
TWO_FEATURES = np.column_stack([ONE_FEATURE, [0.7, -1.1, 1.9, 0.3, -0.6, 1.2, 2.4]])
AMOUNTS = [3.1, 4.9, 1.7, 7.4, 5.3, 4.6, 2.2]
CLASSES = [0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0]
RATE = 0.07

LISTS = """
def descend(x, y, rate):
    m = len(y)
    b = 0.0
    w = 0.0
    for _ in range(6):
        db = 0.0
        dw = 0.0
        for i in range(m):
            error = w * x[i] + b - y[i]
            db += error
            dw += error * x[i]
        b -= rate * db / m
        w -= rate * dw / m
        yield [b, w]
"""
NUMPY = """
def descend(X, y, rate):
    m = len(y)
    theta = np.zeros(3)
    for _ in range(6):
        predictions = X @ theta
        errors = predictions - y
        gradient = X.T @ errors / m
        theta = theta - rate * gradient
        yield [*theta]
"""
APART = """
def descend(X, y, rate):
    m, n = X.shape
    w = np.zeros(n)
    b = 0.0
    for _ in range(6):
        dj_dw = np.zeros(n)
        dj_db = 0.0
        for i in range(m):
            err = np.dot(X[i], w) + b - y[i]
            for j in range(n):
                dj_dw[j] = dj_dw[j] + err * X[i, j]
            dj_db = dj_db + err
        dj_dw = dj_dw / m
        dj_db = dj_db / m
        w = w - rate * dj_dw
        b = b - rate * dj_db
        yield [b, *w]
"""
LOGISTIC = """
def descend(x, y, rate):
    m = len(y)
    w = 0.0
    b = 0.0
    for _ in range(6):
        z = w * x + b
        p = 1 / (1 + np.exp(-z))
        dw = np.sum((p - y) * x) / m
        db = np.sum(p - y) / m
        w -= rate * dw
        b -= rate * db
        yield [b, w]
"""
# For each style: its source, what it is called with, and what `check` is told.
STYLES = {
    "lists": (LISTS, (ONE_FEATURE, AMOUNTS), (ONE_FEATURE, AMOUNTS), {}),
    "numpy": (NUMPY, (np.column_stack([np.ones(7), TWO_FEATURES]), np.array(AMOUNTS)), (TWO_FEATURES, AMOUNTS), {}),
    "w and b apart": (APART, (TWO_FEATURES, np.array(AMOUNTS)), (TWO_FEATURES, AMOUNTS), {}),
    "logistic": (LOGISTIC, (np.array(ONE_FEATURE), np.array(CLASSES)), (ONE_FEATURE, CLASSES), {"loss": "logistic"}),
}


def places(tree):
    """Each node outside the yield, with its parent and a function that puts another in its place."""
    for field, value in ast.iter_fields(tree):
        for index, node in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(node, ast.AST) and not isinstance(node, ast.Yield):

                def put(new, field=field, value=value, index=index):
                    value.__setitem__(index, new) if isinstance(value, list) else setattr(tree, field, new)

                yield node, put
                yield from places(node)


def changed(node, **fields):
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def operator_changed(node, names):
    if isinstance(node, ast.BinOp | ast.AugAssign):
        yield from (changed(node, op=operator()) for operator in (ast.Add, ast.Sub, ast.Mult, ast.Div))
    if isinstance(node, ast.AugAssign):
        yield ast.Assign([node.target], node.value, lineno=0)


def factor_dropped(node, names):
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    if isinstance(node, ast.UnaryOp):
        yield node.operand


def name_swapped(node, names):
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield from (changed(node, id=name) for name in names)


def statement_moved(node, names):
    """Into the loop beside it, or out of its own loop, to before or after it."""
    body = node.body if isinstance(node, ast.For | ast.FunctionDef) else []
    for at, loop in enumerate(body):
        if isinstance(loop, ast.For):
            before, after = body[:at], body[at + 1 :]
            for k, statement in enumerate(loop.body):
                rest = changed(loop, body=loop.body[:k] + loop.body[k + 1 :])
                yield changed(node, body=[*before, statement, rest, *after])
                yield changed(node, body=[*before, rest, statement, *after])
            for k, statement in enumerate(before):
                yield changed(
                    node, body=[*before[:k], *before[k + 1 :], changed(loop, body=[statement, *loop.body]), *after]
                )
            for k, statement in enumerate(after):
                yield changed(
                    node, body=[*before, changed(loop, body=[*loop.body, statement]), *after[:k], *after[k + 1 :]]
                )


RULES = (operator_changed, factor_dropped, name_swapped, statement_moved)


def constant_changed(node, names):
    if isinstance(node, ast.Constant):
        yield from (ast.Constant(node.value + change) for change in (1, -1))


def statement_dropped_repeated_or_exchanged(node, names):
    body = node.body if isinstance(node, ast.For | ast.FunctionDef) else []
    for at, statement in enumerate(body):
        yield changed(node, body=[*body[:at], *body[at + 1 :]])
        yield changed(node, body=[*body[:at], statement, *body[at:]])
        yield changed(node, body=[*body[:at], *body[at + 1 : at + 2], statement, *body[at + 2 :]])


def expression_wrapped(node, names):
    if isinstance(node, ast.Assign | ast.AugAssign):
        for wrapper in ("-({})", "abs({})", "({}) ** 2", "2 * ({})", "({}) / m"):
            yield changed(node, value=ast.parse(wrapper.format(ast.unparse(node.value)), mode="eval").body)


def off_by_one(node, names):
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Name):
        yield from (changed(node, slice=ast.parse(index, mode="eval").body) for index in ("0", f"{node.slice.id} - 1"))
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in ("m", "n"):
        yield from (ast.BinOp(node, operator(), ast.Constant(1)) for operator in (ast.Add, ast.Sub))


def regrouped(node, names):
    """Operands exchanged, a bracket moved, or whole-number division."""
    if isinstance(node, ast.BinOp):
        yield changed(node, left=node.right, right=node.left)
        if isinstance(left := node.left, ast.BinOp):
            yield changed(left, right=changed(node, left=left.right))
        if isinstance(right := node.right, ast.BinOp):
            yield changed(right, left=changed(node, right=right.left))
        if isinstance(node.op, ast.Div):
            yield changed(node, op=ast.FloorDiv())


FURTHER_RULES = (constant_changed, statement_dropped_repeated_or_exchanged, expression_wrapped, off_by_one, regrouped)


def target_swapped(node, names):
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield from (changed(node, id=name) for name in names)


def sign_typed_after_the_equals(node, names):
    """`=-` for `-=`, or `+=` for `=`."""
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Sub):
        yield ast.Assign([node.target], ast.UnaryOp(ast.USub(), node.value), lineno=0)
    if isinstance(node, ast.Assign):
        yield from (ast.AugAssign(node.targets[0], operator(), node.value) for operator in (ast.Add, ast.Sub))


def function_swapped(node, names):
    if isinstance(node, ast.Attribute):
        yield from (changed(node, attr=name) for name in ("sum", "mean", "max", "ones", "exp", "log", "abs"))
    if isinstance(node, ast.Call) and node.args:
        yield node.args[0]


def range_changed(node, names):
    if isinstance(node, ast.For) and node.target.id != "_":
        for bounds in ("range(1, {})", "range(0, {}, 2)", "range(1)", "range({} // 2)"):
            yield changed(node, iter=ast.parse(bounds.format(ast.unparse(node.iter.args[0])), mode="eval").body)


def factor_repeated(node, names):
    if isinstance(node, ast.BinOp):
        yield changed(node, left=node)


# These were written after the slots, which are not to be fitted to them: they estimate the share of unforeseen slips.
HELD_OUT_RULES = (target_swapped, sign_typed_after_the_equals, function_swapped, range_changed, factor_repeated)


def six_steps(source, arguments):
    """None, if the program fails or does not give six rows of numbers."""
    try:
        exec(source, scope := {"np": np})
        with np.errstate(all="ignore"):
            rows = np.array(list(islice(scope["descend"](*copy.deepcopy(arguments), RATE), 6)), float)
    except Exception:
        return None
    return rows if rows.ndim == 2 and len(rows) == 6 else None


def mutants(style, rules):
    """The six steps of each distinct program that runs, and whose steps differ from the right ones."""
    source, arguments, *_ = STYLES[style]
    tree, right, found = ast.parse(source), six_steps(source, arguments), {}
    stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names = sorted(stored - {"_"} | {argument.arg for argument in tree.body[0].args.args})
    for node, put in list(places(tree)):
        for new in [new for rule in rules for new in rule(node, names)]:
            put(new)
            rows = six_steps(text := ast.unparse(ast.fix_missing_locations(tree)), arguments)
            put(node)
            if rows is not None and rows.shape == right.shape and not np.allclose(rows, right, rtol=1e-9, atol=0):
                found[text] = rows
    return found


def marked(style, rules, written=repr):
    """Each mutant's source, with its diagnosis."""
    found, (*_, table, options) = mutants(style, rules), STYLES[style]
    rows = [
        [who, step, *map(written, row)]
        for who, steps in enumerate(found.values())
        for step, row in enumerate(steps.tolist(), 1)
    ]
    sheet = dict(zip(["who", "step", "theta0", "theta1", "theta2"], map(list, zip(*rows, strict=True)), strict=False))
    marks = gradfit.check(*table, got_history=sheet, student="who", learning_rate=RATE, steps=6, **options)
    return dict(zip(found, marks.diagnoses.values(), strict=True))
