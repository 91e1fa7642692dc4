"""Compiled TensorFlow code gives TensorFlow's values and dtypes, and moves between frameworks."""
# ruff: noqa: E501

import numpy as np
import pytest

import numstage as ns

tf = pytest.importorskip("tensorflow")
torch = pytest.importorskip("torch")


def arrays():
    x, y = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    integers = np.array([[3, -7, 2, 5], [1, 1, -4, 9], [6, 2, -3, 8]], "int32")
    return x, y, integers, np.array([2, 0, 3], "int32")


def first_rows(x, y, n, k):
    total = tf.zeros([tf.shape(x)[1]])
    for i in tf.range(tf.reduce_max(k) - 1, -1, -1):
        if tf.reduce_sum(x[i]) > 0:
            total += x[i]
    return total, y


# fmt: off
PROGRAMS = {
    "creation": lambda x, y, n, k: (tf.zeros((2, 3)), tf.ones([2], tf.int16), tf.fill([2], 7), tf.range(1, 9, 3), tf.eye(2), tf.constant([1.5, 2]), tf.constant(3), tf.one_hot(k, 4), tf.cast(x * 5, tf.int32), tf.shape(x), tf.size(x)),
    "arithmetic": lambda x, y, n, k: (x + y, 2 - x, x * 0.1, n / n, n // 2, n % -3, x // y, x**2, (x / 0) ** 0.5, -n, abs(x), (x > y) & (n != 1), tf.maximum(x, 0), tf.clip_by_value(x, -1, 0.5), tf.where(x > 0, x, 0), tf.math.divide_no_nan(x, y - y)),
    "functions": lambda x, y, n, k: (tf.exp(x), tf.tanh(x), tf.math.log(x), tf.math.rsqrt(y), tf.sigmoid(x), tf.nn.relu(x), tf.nn.gelu(x), tf.nn.elu(x), tf.nn.silu(x), tf.nn.leaky_relu(x), tf.nn.softplus(x), tf.nn.softmax(x), tf.nn.log_softmax(x, axis=0), tf.round(x * 3)),
    "reductions": lambda x, y, n, k: (tf.reduce_sum(n), tf.reduce_mean(x, axis=[1], keepdims=True), tf.reduce_max(n, 0), tf.reduce_min(x[:0]), tf.math.reduce_std(x), tf.reduce_any(n > 8), tf.reduce_logsumexp(x, 1), tf.argmax(x), tf.cumsum(n, 1), tf.norm(x), tf.nn.moments(x, [0])),
    "products": lambda x, y, n, k: (x @ tf.transpose(y), tf.matmul(x, y, transpose_a=True), tf.linalg.matvec(x, y[0]), tf.einsum("ij,kj->ik", x, y), tf.nn.bias_add(x, y[0])),
    "losses": lambda x, y, n, k: (tf.nn.sparse_softmax_cross_entropy_with_logits(labels=k, logits=x), tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x), tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(y), x), tf.nn.l2_loss(x)),
    "shapes": lambda x, y, n, k: (tf.reshape(x, [-1, 2]), tf.squeeze(tf.expand_dims(x, 1)), tf.concat([x, y], 1), tf.stack([n, n], axis=-1), tf.split(x, 2, axis=1), tf.unstack(k), tf.tile(x, [2, 1]), tf.gather(x, k, axis=1), x[k[0], ::-1], x[n > 2], tf.boolean_mask(x, k), x[..., None], x.shape, x.shape.rank, x.dtype, int(k[0])),
    "control flow": first_rows,
}
# fmt: on


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif tf.is_tensor(expected):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-5, 1e-6, strict=True)
    else:
        assert actual == expected


@pytest.mark.parametrize("function", PROGRAMS.values(), ids=PROGRAMS)
def test_values_and_dtypes(function):
    args = list(map(tf.constant, arrays()))
    assert_same(ns.jit(function)(*args), function(*args))
    assert_same(args, list(map(tf.constant, arrays())))


def test_a_variable_is_read_at_each_call():
    scale = tf.Variable([1.0, 2.0])
    scaled = ns.jit(lambda x: (x * scale, tf.identity(scale)))
    _, before = scaled(tf.ones(2))
    scale.assign_add([1.0, 1.0])
    assert_same((scaled(tf.ones(2))[0], before), (tf.constant([2.0, 3.0]), tf.constant([1.0, 2.0])))


def test_a_python_integer_wraps_or_widens():
    def function(x, n):
        return x + n, tf.constant(n)

    compiled, x = ns.jit(function), tf.ones(2, tf.int8)
    for n in (2**40, 5, 300):
        assert_same(compiled(x, n), function(x, n))


def test_our_own_gradient():
    def loss(x, y):
        return tf.reduce_sum(tf.tanh(x * y) * tf.stop_gradient(x))

    x, y = map(tf.constant, arrays()[:2])
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = loss(x, y)
    assert_same(ns.grad(loss)(x, y), tape.gradient(value, x))


def test_a_watching_tape_is_refused():
    x, double = tf.ones(2), ns.jit(lambda x: x * 2)
    with tf.GradientTape() as tape:
        assert_same(double(x), x * 2)
        tape.watch(x)
        for watched in (x, tf.Variable(x)):
            with pytest.raises(ns.StagingError, match="tape"):
                double(watched)
    with tf.autodiff.ForwardAccumulator(x, x), pytest.raises(ns.StagingError, match="tape"):
        double(x)


REFUSED = {
    "fails for such arguments": lambda x: x + tf.range(2),
    "`random_normal`": lambda x: tf.random.normal(x.shape),
    "with these arguments": lambda x: tf.cumsum(x, reverse=True),
    "two frameworks": lambda x: x + torch.ones(2),
}


@pytest.mark.parametrize(("reason", "function"), REFUSED.items(), ids=REFUSED)
def test_refusals_name_the_users_line(reason, function):
    with pytest.raises(ns.StagingError, match=reason) as refusal:
        ns.jit(function)(tf.ones(2))
    assert refusal.value.at[:2] == (__file__, function.__code__.co_firstlineno)


def test_an_index_out_of_range_raises_its_error():
    with pytest.raises(tf.errors.InvalidArgumentError):
        ns.jit(lambda x, k: tf.gather(x, k))(tf.ones(2), tf.constant([-1]))


def test_a_pytorch_module_runs_as_a_tensorflow_graph():
    cell = torch.nn.GRUCell(4, 5)

    def last_state(inputs, lengths):
        state = inputs.new_zeros(inputs.size(1), 5)
        for t in range(lengths.max()):
            state = torch.where((t < lengths).unsqueeze(1), cell(inputs[t], state), state)
        return state

    args = torch.randn(6, 3, 4), torch.tensor([2, 5, 3])
    graph = tf.function(ns.export(last_state, to="tensorflow"), autograph=False)
    expected = last_state(*args).detach()
    assert_same(graph(*map(tf.constant, args)), tf.constant(expected))


@pytest.mark.parametrize(("target", "convert"), [("torch", torch.tensor), ("numpy", np.array)])
def test_tensorflow_source_runs_elsewhere(target, convert):
    total, _ = ns.export(first_rows, to=target)(*map(convert, arrays()))
    assert type(total) is type(convert(0))
    assert_same(tf.constant(total), first_rows(*map(tf.constant, arrays()))[0])


def test_the_target_does_not_differentiate_through_detach():
    def function(x):
        total = torch.zeros(())
        for element in x:
            total = total + element * element.detach() + element.item()
        return total

    x = tf.constant([2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = tf.function(ns.export(function, to="tensorflow"), autograph=False)(x)
    assert_same(tf.convert_to_tensor(tape.gradient(value, x)), x)


@pytest.mark.parametrize(("source", "variance"), [(None, 1.0), ("torch", 2.0)])
def test_code_that_names_no_framework_is_numpy_unless_told(source, variance):
    assert ns.export(lambda x: x.var(), "tensorflow", source)(tf.constant([1.0, 3.0])) == variance
