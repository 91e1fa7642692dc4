"""Equal pieces of a function are compiled once, and pieces that differ are not confused."""

from dataclasses import dataclass

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient
from numstage import ops
from numstage.graph import walk
from numstage.staging import History, stage

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)


def block(x, w, b):
    for _ in range(len(x) // 20):
        y = np.tanh(w @ x + b)
        z = (y - y.mean()) / np.sqrt(y.var() + 1)
        x = np.where(z > 0, z, 0.1 * x) + np.roll(x, 1)
    return x


def layers_of(depth):
    return [{"w": RNG.normal(0, 0.1, (40, 40)), "b": RNG.normal(size=40)} for _ in range(depth)]


def plain(layers, x):
    for layer in layers:
        x = block(x, layer["w"], layer["b"])
    return np.sum(x**2)


def numbered(layers, x):
    for k, layer in enumerate(layers):
        x = block(x, layer["w"], layer["b"]) if k % 3 else block(-x, layer["w"].T, layer["b"] * k)
    return x, k, layer is layers[-1]


def counted(layers, x):
    count = 0
    for layer in layers:
        x, count = block(x, layer["w"], layer["b"]), count + 1
    return x, np.zeros((1,) * count).shape


def collected(layers, x):
    seen = []
    for layer in layers:
        x = block(x, layer["w"], layer["b"])
        seen.append(layer)
    layers[2]["b"] = x
    return seen[2]["b"]


def tied(layers, x):
    layers = [dict(layer) for layer in layers]
    for layer in layers:
        x = block(x, layer["w"], layer["b"])
        layers[3]["b"] = x
    return x


def written(layers, x):
    for layer in layers:
        x = block(x, layer["w"], layer["b"])
        layer["b"][:] = x
        layers[3]["w"][0] += 1
    return x


def mapped(layers, x):
    for w in map(lambda layer: layer["w"] * x[0], layers):
        x = block(x, w, 0.5)
    return x


def singled_out(layers, x):
    for layer in layers:
        x = block(x, layer["w"], layer["b"]) * (2 if layer is layers[2] else 1)
    return x


def powers(layers, x):
    for k, layer in enumerate(layers):
        x = block(x, layer["w"], layer["b"]) * 2**-k + 10.0 ** (2 - k)
    return x


def indexed(layers, x):
    for i in range(len(layers)):
        x = block(x, layers[i]["w"], layers[-1 - i]["b"])
    return x, i


def neighbours(layers, x):
    for i in range(1, len(layers)):
        x = block(x, layers[i]["w"], layers[i - 1]["b"] + layers[i // 2]["b"])
    return x


def by_value(layers, x):
    for k, layer in enumerate({str(k): layer for k, layer in enumerate(layers)}.values()):
        x = block(x, layer["w"], layer["b"] * k)
    return x


def restored(layers, x):
    layers = [dict(layer, scale=1.0) for layer in layers]
    for i in range(len(layers)):
        layer = layers[i]
        layers[3]["scale"] = 2.0
        x = block(x, layer["w"], layer["b"]) * layer["scale"]
        layers[3]["scale"] = 1.0
    return x


def chosen_inside(layers, x):
    for i in range(len(layers)):
        x = block(x, layers[i]["w"], [x, -x, layers[i]["b"]][i % 3])
    return x


@dataclass
class Layer:
    w: np.ndarray
    b: np.ndarray
    name: str = ""
    scale = 1.0

    def __call__(self, x):
        return block(x, self.w, self.b)


def instances(layers, x):
    layers = [Layer(**layer, name=str(k)) for k, layer in enumerate(layers)]
    for layer in layers:
        x = layer(x)
    return x, layer is layers[-1]


def overridden(layers, x):
    layers = [Layer(**layer) for layer in layers]
    layers[3].scale = 2.0
    for k, layer in enumerate(layers):
        x = layer(x) * (layer.scale if k > 1 else 1.0)
    return x


def remembered(layers, x):
    layers = [Layer(**layer) for layer in layers]
    last = older = layers[0]
    for layer in layers:
        x, last, older = layer(x) + last.b, layer, last
    return x, older.b


def reassigned(layers, x):
    layers = [Layer(**layer) for layer in layers]
    for i in range(len(layers)):
        x = layers[i](x)
        layers[3].b = x
    return x


@pytest.mark.parametrize(
    "function",
    [
        *(plain, numbered, counted, collected, tied, written, mapped, singled_out, powers),
        *(indexed, neighbours, by_value, restored, chosen_inside),
        *(instances, overridden, remembered, reassigned),
    ],
)
def test_a_loop_over_like_items_is_pythons(function):
    ours = layers_of(6)
    theirs = [{name: x.copy() for name, x in layer.items()} for layer in ours]
    got, expected = ns.jit(function)(ours, X), function(theirs, X)
    pairs = zip(got, expected) if isinstance(got, tuple) else [(got, expected)]
    for a, b in (*pairs, *((p[name], q[name]) for p, q in zip(ours, theirs) for name in p)):
        np.testing.assert_allclose(a, b, rtol=1e-9)


@pytest.mark.parametrize("function", [plain, indexed, neighbours, by_value, instances])
def test_more_like_items_need_no_more_products(function):
    def products(depth):
        staged = stage(function, (layers_of(depth), X), {}, lambda _: False, History())
        return sum(isinstance(node, ops.MatMul) for node in walk(staged.graph.body.nodes))

    assert products(12) == products(6) > 0


def test_outside_instances_are_read_again_at_each_call():
    def scaled(layers, x):
        for layer in layers:
            x = layer(x) * layer.scale
        return x

    fast = ns.jit(scaled)
    layers = [Layer(**layer, name=str(k)) for k, layer in enumerate(layers_of(6))]
    for name, value in (("name", "other"), ("b", X), ("scale", 2.0)):
        setattr(layers[3], name, value)
        np.testing.assert_allclose(fast(layers, X), scaled(layers, X), rtol=1e-9)


def test_a_read_only_item_may_be_skipped():
    def update(layers, x):
        for k, layer in enumerate(layers):
            x = block(x, layer["w"], layer["b"])
            if k != 2:
                layer["b"][:] = x
        return x

    ours = layers_of(6)
    theirs = [{name: x.copy() for name, x in layer.items()} for layer in ours]
    ours[2]["b"].flags.writeable = False
    np.testing.assert_allclose(ns.jit(update)(ours, X), update(theirs, X), rtol=1e-9)
    np.testing.assert_allclose([x["b"] for x in ours], [x["b"] for x in theirs], rtol=1e-9)


def test_items_of_other_sizes_on_a_later_call():
    def widths(weights, x):
        for w in weights:
            x = w @ block(x, np.eye(len(x)), 0.5)
        return x

    fast = ns.jit(widths)
    for sizes in ([40] * 7, [40, 30, 50, 20, 40, 60, 25]):
        weights = [RNG.normal(0, 0.1, shape) for shape in zip(sizes[1:], sizes)]
        np.testing.assert_allclose(fast(weights, X), widths(weights, X), rtol=1e-9)


def test_the_gradient_of_a_rolled_loop():
    def loss(w, b, x):
        return plain([{"w": w[k], "b": b[k % 2]} for k in range(5)], x)

    args = RNG.normal(0, 0.1, (5, 40, 40)), RNG.normal(size=(2, 40)), X
    check_gradient(loss, *args, argnums=(0, 1, 2))


def test_loops_that_differ_a_little_stay_apart():
    def run(x, y, single):
        results = [np.cumsum(x * 2), np.cumsum(y * 2), np.cumsum(x * 3), np.cumsum(x + 2)]
        return *results, np.cumsum(single * 2), np.cumsum(x[::-1] * 2), np.cumsum(x[:30] * 2)

    args = np.arange(40.0), np.ones(50), np.arange(40, dtype=np.float32)
    np.testing.assert_equal(ns.jit(run)(*args), run(*args))


def test_twins_raise_at_their_own_lines():
    def run(x, first, second):
        a = x[first].cumsum()
        b = x[second].cumsum()
        return a, b

    good, bad = np.arange(30), np.arange(30) + 20
    for args, line in (((bad, good), 1), ((good, bad), 2)):
        with pytest.raises(IndexError) as caught:
            ns.jit(run)(X, *args)
        assert caught.traceback[-1].lineno + 1 == run.__code__.co_firstlineno + line
