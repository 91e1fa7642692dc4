"""Compiled PyTorch code gives PyTorch's values, dtypes, writes and gradients, or is refused."""

# ruff: noqa: E501
import copy
import itertools
import operator

import numpy as np
import pytest

import numstage as ns

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


def operands():
    """Two float matrices with a zero and a tie, a matrix of integers, and a label for each row."""
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(2, 3, 4, generator=generator).unbind()
    x[0, 0], y[1, 1], x[2, 1] = 0, x[1, 1], x[2, 3]
    integers = torch.tensor([[3, -7, 2, 5], [1, 1, -4, 9], [6, 2, -3, 8]], dtype=torch.int32)
    return x.clone(), y.clone(), integers, torch.tensor([2, 0, 3])


# fmt: off
SMOOTH = {
    "arithmetic": lambda x, y, n, k: (x + y, 2 - x, x * n, x / y, x**2, 2**x, -x, abs(x), x % y, x.add(y, alpha=2), x * y.double().sum()),
    "functions": lambda x, y, n, k: (x.exp(), torch.tanh(x), y.abs().log(), y.abs().rsqrt(), x.sigmoid(), x.erf(), torch.atan2(x, y), torch.atan2(x, -x), x.square()),
    "kinks": lambda x, y, n, k: (x.relu(), x.clamp(0, 1), x.clamp(min=y), torch.maximum(x, y), torch.min(x, y), torch.where(x > 0, x, 0.5), x.masked_fill(n > 2, -1)),
    "reductions": lambda x, y, n, k: (x.sum(), x.mean(1, keepdim=True), x.var(), x.std(0, unbiased=False), x.var(dim=1, correction=2), x.max(), x.max(1), x.amin((0,)), y.prod(0), x.cumsum(1), x.logsumexp(1), x.norm(), x.norm(p=1, dim=1)),
    "products": lambda x, y, n, k: (x @ y.T, x.mv(y[0]), x[0].dot(y[0]), torch.outer(x[0], y[1]), torch.bmm(x[None], y.t()[None]), torch.einsum("ij,kj->ik", x, y)),
    "shapes": lambda x, y, n, k: (x.view(-1, 2), (x.T * 2).T.view(-1), x.permute(1, 0).flatten(), x.unsqueeze(1).squeeze(), x[:1].expand(2, -1), x.repeat(2, 1), x.flip(0), torch.cat([x, n], 1), torch.stack((x, y), -1), x.chunk(3, 1), x.split([1, 3], dim=1), x.narrow(1, 1, 2), x.tril()),
    "merged axes": lambda x, y, n, k: (x.view(len(x) * x.size(1), 1).exp().view(len(x), -1) + y,),
    "indexing": lambda x, y, n, k: (x[1, 2], x[:, k], x[n > 2], x[None][0, :, k], x[k[0]], x[..., 1::2], x.gather(1, k[:, None]), x.index_select(1, k), x.sort(descending=True, stable=True)),
    "activations": lambda x, y, n, k: (F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.leaky_relu(x, 0.2), F.softplus(x), F.relu6(4 * x), x.softmax(-1), F.log_softmax(x, dim=0), F.layer_norm(x, (4,), y[0], y[1]), F.normalize(x)),
    "losses": lambda x, y, n, k: (F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.huber_loss(x, y), F.smooth_l1_loss(x, y, beta=0.5), F.cross_entropy(x, k), F.cross_entropy(x, y.softmax(1)), F.nll_loss(x, k, ignore_index=0), F.binary_cross_entropy_with_logits(x, y.sigmoid())),
    "constants": lambda x, y, n, k: (x * y.detach(), x.data + y, x * y[0, 0].item(), x.detach(), torch.zeros_like(x), x > y),
}
EXACT = {
    "creation": lambda x, y, n, k: (torch.zeros(2, 3), torch.ones((2,), dtype=torch.int16), torch.full((2,), 7), torch.arange(5), torch.arange(0, 1, 0.25), torch.linspace(0, 1, 5), torch.eye(2), torch.tensor([1.5, 2]), n.new_ones(2), F.one_hot(k)),
    "promotion": lambda x, y, n, k: (n / n, n * 1.5, n + k[0], n + k[:, None], n.to(torch.uint8) + 300, n.sum(), n.exp(), n // 2, n % -3, torch.div(n, 2, rounding_mode="trunc"), (n > 2) + (n > 0), n == 1.0, x.long(), ~n, n**2),
    "queries": lambda x, y, n, k: (x.shape, x.size(1), x.dim(), x.numel(), len(x), x.dtype, int(n[0, 0]), float(x[1, 1]), x.argmax(), n.argmin(1), (n > 0).all(0), n.nonzero(), isinstance(x, torch.Tensor)),
    "writes": lambda x, y, n, k: (x.T[0].zero_(), y.view(-1)[::2].mul_(2), n.clamp_(0, 4), x[1].copy_(n[2]), x.detach().add_(1), y.clone().fill_(0), y.flip(0).neg_()),
}
# fmt: on


def flat(x):
    return [y for part in x for y in flat(part)] if isinstance(x, tuple | list) else [x]


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert actual.requires_grad == expected.requires_grad
        torch.testing.assert_close(actual, expected, equal_nan=True)
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected


def gradients(results, inputs):
    tracked = [y for y in flat(results) if torch.is_tensor(y) and y.requires_grad]
    seeds = [torch.linspace(k + 1, k + 2, y.numel()).view(y.shape) for k, y in enumerate(tracked)]
    return torch.autograd.grad(tracked, inputs, seeds, materialize_grads=True)


def assert_same_with_gradients(function, args, inputs):
    actual, expected = ns.jit(function)(*args), function(*args)
    assert_same(actual, expected)
    pairs = gradients(actual, inputs), gradients(expected, inputs)
    torch.testing.assert_close(*pairs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("function", SMOOTH.values(), ids=SMOOTH)
def test_values_and_gradients(function):
    args = operands()
    assert_same_with_gradients(function, args, [x.requires_grad_() for x in args[:2]])


@pytest.mark.parametrize("function", EXACT.values(), ids=EXACT)
def test_values_and_writes(function):
    ours, theirs = operands(), operands()
    assert_same(ns.jit(function)(*ours), function(*theirs))
    assert_same(ours, theirs)


class Recurrent(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell, self.scale = cell, nn.Parameter(torch.ones(5))
        self.head = nn.Sequential(nn.LayerNorm(5), nn.Dropout(), nn.Linear(5, 2), nn.ReLU())
        self.register_buffer("start", torch.ones(3, 5))

    def forward(self, inputs):
        state, states = self.start, []
        for row in inputs:
            state = self.cell(row, state) * self.scale
            states.append(state)
        return self.head(torch.stack(states))


@pytest.mark.parametrize("cell", [nn.RNNCell, nn.GRUCell])
def test_modules_and_their_parameters(cell):
    model = Recurrent(cell(4, 5)).eval()
    assert_same_with_gradients(model, [torch.randn(6, 3, 4)], list(model.parameters()))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project = nn.Embedding(6, 4), nn.Linear(4, 12)
        self.layers = nn.ModuleList([nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Linear(4, 4)])

    def forward(self, tokens):
        count = len(tokens)
        q, k, v = self.project(self.embed(tokens)).view(count, 3, 2, 2).permute(1, 2, 0, 3)
        scores = (q @ k.mT).masked_fill(torch.ones(count, count).tril() == 0, -np.inf)
        x = (scores.softmax(-1) @ v).transpose(0, 1).contiguous().view(count, 4)
        for i in range(len(self.layers)):
            x = self.layers[i](x)
        return x, sum(p.square().sum() for p in self.parameters())


def test_attention():
    model = Attention().eval()
    assert_same_with_gradients(model, [torch.tensor([1, 0, 5, 1])], list(model.parameters()))


def test_loops_that_write_branch_and_detach():
    def function(x, w):
        rows, state, total = torch.zeros(x.shape), x[0], 0
        for t, row in enumerate(x):
            state = torch.tanh(w[t] * state + row)
            if t == 1:
                state = state.detach()
            rows[t] = state
            total += state.sum()
        return rows, total, x.shape[1:] + (2,)

    args = [x.requires_grad_() for x in operands()[:2]]
    assert_same_with_gradients(function, args, args)


def test_an_unused_tensor_gets_no_gradient():
    a, b, c = (torch.ones(2, requires_grad=True) for _ in range(3))
    first, _ = ns.jit(lambda a, b, c: (a * c.detach(), b * 2))(a, b, c)
    first.sum().backward()
    assert_same((a.grad, b.grad, c.grad), (torch.ones(2), None, None))


def test_only_the_paths_taken_give_gradients():
    def function(gate, count, a, b, c, d, e):
        early, rows, kept = b * 0, torch.zeros(2), [torch.ones(2)]
        y = a * 2 if gate > 0 else early
        for i in range(count):
            y = y + c
            if i == 1:
                rows[0] = d[0]
                kept.append(e * 2)
        return y, rows, torch.stack(kept)

    def run(function, gate, count):
        inputs = [torch.ones(2, requires_grad=True) for _ in range(5)]
        results = function(torch.tensor(gate), count, *inputs)
        sum(x.sum() for x in results).backward()
        return results, [x.grad for x in inputs]

    compiled = ns.jit(function)
    for case in [(1, 0), (0, 1), (1, 2), (0, 0)]:
        assert_same(run(compiled, *case), run(function, *case))


def test_training_sees_each_step_of_the_optimiser():
    def train(model, wrap):
        x, _, _, labels = operands()
        loss = wrap(lambda x, labels: F.cross_entropy(model(x), labels))
        optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(3):
            optimiser.zero_grad()
            loss(x, labels).backward()
            optimiser.step()
        model.bias = nn.Parameter(torch.ones(4))
        return loss(x, labels), model.weight

    model = nn.Linear(4, 4)
    assert_same(train(copy.deepcopy(model), ns.jit), train(model, lambda f: f))


def test_the_gradient_is_that_of_the_call_that_ran():
    settings = {"power": 2}
    x = torch.tensor([3.0], requires_grad=True)
    y = ns.jit(lambda x: x ** settings["power"])(x)
    settings["power"] = 3
    y.backward()
    assert x.grad == 6


def test_no_grad_inside_and_outside():
    @torch.no_grad()
    def step(w, slope):
        w -= 0.5 * slope
        return w * 2

    w = torch.ones(2, requires_grad=True)
    assert_same(ns.jit(step)(w, torch.ones(2)), torch.ones(2))
    double = ns.jit(lambda w: w * 2)
    with torch.no_grad():
        assert not double(w).requires_grad
    assert double(w).requires_grad


def test_memory_is_shared_and_autograd_hears_of_a_write():
    x, w = torch.ones(3), torch.ones(3, requires_grad=True)
    product = (x * w).sum()
    same, tail = ns.jit(lambda x: (x.add_(1), x[1:]))(x)
    assert same is x and tail.data_ptr() == x[1:].data_ptr()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_autograd_hears_of_a_write_before_an_error():
    def function(x):
        x.add_(1)
        raise KeyError

    x = torch.ones(3)
    with pytest.raises(KeyError):
        ns.jit(function)(x)
    assert x[0] == 2 and x._version > 0


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_returned_view_counts_writes_with_its_base(requires_grad):
    def function(x):
        y = x * 2
        return x[1:].T, y[:, 1], y

    x = torch.arange(9.0).view(3, 3)[:, 1:].requires_grad_(requires_grad)
    of_x, of_y, y = results = ns.jit(function)(x)
    assert_same(results, function(x))
    if requires_grad:
        assert_same_with_gradients(function, [x], [x])
    before = x._version, y._version
    of_x.detach().zero_()
    of_y.detach().zero_()
    assert (x._version, y._version) == (before[0] + 1, before[1] + 1)


def outcome(function, *args):
    """What a call gives and leaves in its arguments, or that it raises."""
    try:
        return function(*args), args
    except RuntimeError:
        return RuntimeError


def square():
    return torch.arange(16.0).view(4, 4)


def test_a_write_may_share_a_buffer_with_its_source():
    def function(x, i, j):
        x[i] += x[j]
        x[:, i] *= x[:, j]
        x[:, :2] -= x[:, 2:]
        x[::2] = x[1::2]
        x[:, :-1] = x[:, 1:]  # PyTorch reads ahead of its writes.
        x[i].add_(x[:, i], alpha=2)
        x[i, :1].expand(3).fill_(i)
        x += x
        x[:] = x[j]

    compiled = ns.jit(function)
    for i, j in [(0, 2), (3, 3), (2, -1)]:
        assert_same(outcome(compiled, square(), i, j), outcome(function, square(), i, j))


def test_views_that_a_loop_or_a_list_gives():
    def function(x, width):
        flat, rows = x.view(-1), [row * 2 for row in x]
        before = flat[:4]
        for i in range(1, len(x)):
            flat[i * width : i * width + 4] += before
            before = flat[i * width : i * width + 4]
            rows[i] += rows[i - 1]
        return rows

    compiled = ns.jit(function)
    for width in (4, 3, 0):
        assert_same(outcome(compiled, square(), width), outcome(function, square(), width))


# fmt: off
OVERLAPS = {
    "shifted": lambda x: x[1:].add_(x[:-1]),
    "shifted back": lambda x: x[:-1].copy_(x.detach()[1:]),
    "transposed": lambda x: x.copy_(x.t()),
    "scattered": lambda x: operator.setitem(x, torch.tensor([1, 0, 3, 2]), x),
    "expanded": lambda x: x[0].expand(len(x), -1).add_(1),
    "between gaps": lambda x: x[:, 1:].add_(x[:, :-1]),
}
# fmt: on


@pytest.mark.parametrize("function", OVERLAPS.values(), ids=OVERLAPS)
def test_a_write_that_overlaps_its_source_raises(function):
    x = square()
    with pytest.raises(ns.StagingError, match="memory") as refusal:
        ns.jit(function)(x)
    assert refusal.value.at[:2] == (__file__, function.__code__.co_firstlineno)
    assert_same(x, square())
    # Gaps hide an overlap from PyTorch, which then reads what it has just written.
    if outcome(function, x) is not RuntimeError:
        assert not torch.equal(x[:, 1:], square()[:, 1:] + square()[:, :-1])


def test_arguments_that_overlap_in_one_call():
    def add(a, b):
        a += b

    compiled = ns.jit(add)
    for pick in [
        lambda x: (x[0], square()[0]),
        lambda x: (x[0], x[0]),
        lambda x: (x[0, 1:], x[0, :-1]),
        lambda x: (x[:, 0], x[:, 1]),
        lambda x: (x[0, :1].expand(4), x[1]),
    ]:
        assert_same(outcome(compiled, *pick(square())), outcome(add, *pick(square())))


def test_view_fails_in_just_the_calls_where_it_does():
    def function(x, stop, turn):
        y = (x * 2)[:, :stop]
        if turn:
            y = y.T
        return y.view(-1), x.view(-1)

    compiled = ns.jit(function)
    for x, stop, turn in [
        (square(), 4, False),
        (square(), 3, False),
        (square(), 4, True),
        (square(), 1, True),
        (square()[:, ::2], 4, False),
        (square()[:, :2], 4, False),
        (square().T, 1, False),
    ]:
        args = x, stop, torch.tensor(turn)
        assert_same(outcome(compiled, *args), outcome(function, *args))


def test_results_keep_their_operands_order_in_memory():
    def function(x):
        y, z = x.T * 2, x.T.exp()
        for alias in (y.T.reshape(-1), y.flatten(), z.T.contiguous(), z.contiguous(), z.T.ravel()):
            alias += 1
        return y, z, x.T.softmax(0), torch.einsum("ij,kj->ki", x, x + 1)

    compiled = ns.jit(function)
    for x in (square()[:1], square(), square().T):
        actual, expected = compiled(x), function(x)
        assert_same(actual, expected)
        assert [y.is_contiguous() for y in actual] == [y.is_contiguous() for y in expected]


def backward(function, *args, edit=lambda result: None):
    inputs = [torch.full((2,), 0.5, requires_grad=True) for _ in range(3)]
    results = function(*inputs, *args)
    edit(results)
    return results, outcome(lambda: results[0].sum().backward()), [x.grad for x in inputs]


def test_a_contribution_that_a_later_trip_discards_gives_no_gradient():
    def function(a, b, c, signs):
        y, rows = a * 2, torch.zeros(2)
        early = rows * 2
        for sign in signs:
            y = y + b if sign > 0 else c * 2
        rows += a
        return y, early, rows

    compiled = ns.jit(function)
    for signs in ([1, -1], [-1, 1], [1, 1], []):
        args = (torch.tensor(signs, dtype=int),)
        assert_same(backward(compiled, *args), backward(function, *args))


def test_overwriting_what_the_backward_pass_needs():
    def function(a, b, c, count, clip):
        rows, h, total = torch.zeros(3, 2), a.exp(), 0
        for t in range(count):
            if clip:
                h += 1  # `exp` has saved the first `h`, and nothing has saved the others.
            h = (h * b).relu_() + c
            rows[t] = h
            total += h.sum()
        return total + rows.sum(), h

    def scale_state(results):
        results[1].detach().mul_(2)

    compiled = ns.jit(function)
    for count, clip in [(2, False), (2, True), (0, True)]:
        args = count, torch.tensor(clip)
        assert_same(backward(compiled, *args)[:2], backward(function, *args)[:2])
    args = 2, torch.tensor(False)
    assert_same(*(backward(f, *args, edit=scale_state) for f in (compiled, function)))


def test_overwriting_a_result_that_the_backward_pass_needs():
    def function(a, b, c):
        y = a.tanh()
        return y * 2, y, b.exp()

    compiled = ns.jit(function)
    for k in range(3):
        pair = (backward(f, edit=lambda x, k=k: x[k].add_(1)) for f in (compiled, function))
        assert_same(*pair)


def test_gradients_where_there_is_no_derivative():
    def function(x, y):
        rows = torch.stack([x, y], 1)
        return (
            *(x.abs(), x.acosh(), x**0, x**y, F.elu(x), x.clamp(0, 1), x.clamp(y, y), x.max()),
            *(torch.maximum(x, y), x.lerp(y, 1.0), rows.norm(3, 1), rows.norm(0.5, 1), rows.std(1)),
        )

    points = torch.tensor([0.0, 1.0, -3.0, np.inf, np.nan])
    inputs = [x.clone().requires_grad_() for x in torch.cartesian_prod(points, points).T]
    for pair in zip(ns.jit(function)(*inputs), function(*inputs)):
        assert_same(*pair)
        options = {"retain_graph": True, "materialize_grads": True}
        for actual, expected in zip(
            *(torch.autograd.grad(y.sum(), inputs, **options) for y in pair)
        ):
            assert_same(actual[expected.isfinite()], expected[expected.isfinite()])


def test_each_value_for_a_repeated_index_gets_the_gradient():
    def function(x, y, n, k):
        z = y * 1
        z[k % 2, 1:] = x[:, 1:]
        return z

    args = operands()
    assert_same_with_gradients(function, args, [x.requires_grad_() for x in args[:2]])


def test_a_call_that_gives_its_operand_or_a_view_of_it():
    def function(x, y):
        with torch.no_grad():
            same = x.float().contiguous()
        torch.einsum("ii->i", y).zero_()
        return same, y

    x = square().requires_grad_()
    same, y = ns.jit(function)(x, square())
    assert same is x
    assert_same(y, function(x, square())[1])


def test_results_whose_kind_depends_on_the_path():
    def function(a, b, c, signs):
        total, best = torch.tensor(0), None
        for sign in signs:
            total = total + a * sign
            if sign > 0:
                best = b.exp()
        return total * c, best

    compiled = ns.jit(function)
    for signs in ([1, -1], [-1]):
        args = (torch.tensor(signs),)
        assert_same(backward(compiled, *args), backward(function, *args))


def test_a_write_to_one_of_several_views():
    def function(x, is_early):
        y = torch.ones(4, 4)
        if is_early:
            y *= x
        for row in y:
            row += 1
        return y * x

    compiled = ns.jit(function)
    for is_early in (False, True):
        args = square().requires_grad_(), torch.tensor(is_early)
        assert_same(outcome(compiled, *args), outcome(function, *args))


def test_a_number_that_is_stored_must_fit():
    def function(n):
        return torch.zeros(2, dtype=torch.uint8).fill_(n), torch.full((2,), n, dtype=torch.int8)

    compiled = ns.jit(function)
    for n in (5, -5, 200, 300):
        assert_same(outcome(compiled, n), outcome(function, n))


def test_our_own_transforms():
    def loss(w, x):
        return (x @ w).tanh().sum() * w.detach()[0]

    x, y, _, _ = operands()
    assert_same(ns.grad(loss)(y[0], x), torch.func.grad(loss)(y[0], x))
    assert_same(ns.vmap(loss, (0, None))(y, x), torch.vmap(loss, (0, None))(y, x))


def test_errors_at_run_time_have_its_types():
    add, pick = ns.jit(lambda a, b: a + b), ns.jit(lambda a, k: a[k])
    add(torch.ones(2), torch.ones(2))
    with pytest.raises(RuntimeError):
        add(torch.ones(2), torch.ones(3))
    with pytest.raises(IndexError):
        pick(torch.ones(2), torch.tensor([5]))


HOOKED, DROPPING, KEPT = nn.Linear(4, 4), nn.Dropout(), []
HOOKED.register_forward_hook(lambda module, args, result: 2 * result)
REFUSED = {
    "`rand_like`": lambda x: torch.rand_like(x),
    "with these arguments": lambda x: torch.exp(x, out=x),
    "dtype": lambda x: x @ x.double().T,
    "bfloat16": lambda x: x.to(torch.bfloat16),
    "another device": lambda x: torch.zeros(2, device="meta"),
    "strides that vary": lambda x: (x[:, :3].T if x.sum() > 0 else x[:, :3]).exp().view(-1),
    "hooks": lambda x: HOOKED(x),
    "dropout in training": lambda x: DROPPING(x),
    "NumPy's arrays": lambda x: x + np.ones(4),
    "`sum` with tensors": lambda x: np.sum(x),
    "stored": lambda x: KEPT.append(x * 2),
    "cannot follow this write": lambda x: x.mul_(2),
    "mixes detached": lambda x: (x * 2).detach().add_(1),
}


@pytest.mark.parametrize(("reason", "function"), REFUSED.items(), ids=REFUSED)
def test_refusals_name_the_users_line(reason, function):
    with pytest.raises(ns.StagingError, match=reason) as refusal:
        ns.jit(function)(torch.ones(3, 4, requires_grad=True))
    assert refusal.value.at[:2] == (__file__, function.__code__.co_firstlineno)


def test_a_second_derivative_is_refused():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ns.StagingError, match="create_graph"):
        torch.autograd.grad(ns.jit(lambda x: (x * x).sum())(x), x, create_graph=True)


def test_a_change_that_autograd_does_not_count():
    def function(w):
        y = w.exp()
        return (y * w).sum(), y

    compiled = ns.jit(function)
    for size, pick in [(2, lambda w, y: w), (2, lambda w, y: y), (10_000, lambda w, y: w)]:
        w = torch.ones(size, requires_grad=True)
        loss, y = compiled(w)
        pick(w, y).data += 1
        with pytest.raises(ns.StagingError, match="modified by an inplace"):
            loss.backward()


def test_a_change_to_one_element_of_a_large_tensor():
    w = torch.ones(10_000, requires_grad=True)
    loss = ns.jit(lambda w: w.exp().sum())(w)
    w.data[1] = 5
    with pytest.raises(ns.StagingError, match="modified by an inplace"):
        loss.backward()


def test_contiguous_keeps_the_gradient_where_it_does_not_copy():
    def function(x, stop):
        state = x * 1
        for _ in range(stop):
            state = state * 2
        with torch.no_grad():
            parts = x[1].contiguous(), x[:, 1].contiguous(), x[:, :stop].contiguous()
            parts += state.contiguous(), x[0, ::2].flatten()
        return [part * 2 for part in parts]

    compiled, x = ns.jit(function), square().requires_grad_()
    for stop in (2, 4):
        actual, expected = compiled(x, stop), function(x, stop)
        assert_same(actual, expected)
        assert_same(gradients(actual, [x]), gradients(expected, [x]))


def test_gradients_that_pytorch_lacks():
    def function(a, b, c, path):
        count, quotient = (a * 2).norm(p=0), b // c
        if path == 0:
            return count, quotient
        return (count + c.sum() + quotient.detach().sum() if path == 1 else quotient.sum()), count

    compiled = ns.jit(function)
    for path in map(torch.tensor, range(3)):
        assert_same(backward(compiled, path), backward(function, path))
    assert_same(*(backward(f(lambda a, b, c: [a.norm(0)])) for f in (ns.jit, lambda f: f)))


def test_a_view_whose_base_is_written():
    def siblings(x, is_written):
        y = x * 2
        y += 1
        a, b = y.chunk(2)
        if is_written:
            y += 1
        return a * b

    def leaf(x, stop):
        b = torch.zeros(4, 4)
        d = b.T
        d[:stop] += x[:stop]
        d += x
        return b

    def rows(x, count):
        y = x * 2
        for i, row in enumerate(y[:count]):
            y[i] = row + 1
        return y

    for function, cases in [(siblings, (0, 1)), (leaf, (2, 4)), (rows, (1, 2))]:
        compiled = ns.jit(function)
        for case, requires_grad in itertools.product(cases, (True, False)):
            args = square().requires_grad_(requires_grad), torch.tensor(case)
            assert_same(outcome(compiled, *args), outcome(function, *args))


def test_a_result_has_the_order_of_the_path_taken():
    def function(x, count):
        return (x.T if count > 1 else x).exp() + x, (x.T if count > 1 else x).sum(0)

    def turning(x, flag):
        y = x.permute(1, 2, 0) if flag else x
        return y.exp() * 2 if y.sum() > 0 else y

    for f, x in [(function, square()), (turning, square().view(2, 2, 4))]:
        compiled = ns.jit(f)
        for args in itertools.product([x.requires_grad_(), -x], map(torch.tensor, (0, 2))):
            actual, expected = flat(compiled(*args)), flat(f(*args))
            assert_same(actual, expected)
            assert [y.stride() for y in actual] == [y.stride() for y in expected]


def test_gradients_of_zero_times_infinity():
    def function(x):
        return x.prod(), x.cumprod(0), (-x) ** -0.5

    compiled = ns.jit(function)
    for items in itertools.product([0.0, 2.0, np.inf], repeat=3):
        x = torch.tensor(items, requires_grad=True)
        for pair in zip(compiled(x), function(x)):
            actual, expected = (torch.autograd.grad(y.sum(), x, retain_graph=True)[0] for y in pair)
            assert_same(actual[expected.isfinite()], expected[expected.isfinite()])
