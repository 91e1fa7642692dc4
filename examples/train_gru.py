"""Train a two-layer GRU by gradient descent, to tell which of three tones a noisy signal is."""

import numpy as np

import numstage as ns


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru_cell(layer, state, x):
    x_reset, x_update, x_new = np.split(x @ layer["input"] + layer["bias"], 3, axis=1)
    h_reset, h_update, h_new = np.split(state @ layer["recurrent"], 3, axis=1)
    update = sigmoid(x_update + h_update)
    candidate = np.tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return update * state + (1 - update) * candidate


def scores(model, signals):
    low = high = np.zeros((len(signals), len(model["output"])))
    for t in range(signals.shape[1]):
        low = gru_cell(model["low"], low, signals[:, t])
        high = gru_cell(model["high"], high, low)
    return high @ model["output"]


def loss(model, signals, labels):
    logits = scores(model, signals)
    logits -= logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels])


def descend(model, gradient, rate):
    for name, part in model.items():
        if isinstance(part, dict):
            descend(part, gradient[name], rate)
        else:
            part -= rate * gradient[name]


@ns.jit
def train_step(model, signals, labels, rate):
    value, gradient = ns.value_and_grad(loss)(model, signals, labels)
    descend(model, gradient, rate)
    return value


def batch(rng, size, steps=20):
    labels = rng.integers(3, size=size)
    phases = rng.uniform(0, 2 * np.pi, (size, 1)) + np.outer(0.3 + 0.9 * labels, np.arange(steps))
    return (np.sin(phases) + rng.normal(0, 0.2, phases.shape))[..., None], labels


def main(hidden=24):
    rng = np.random.default_rng(0)

    def weights(rows, columns):
        return rng.normal(0, rows**-0.5, (rows, columns))

    def layer(width):
        gates = 3 * hidden
        return {
            "input": weights(width, gates),
            "recurrent": weights(hidden, gates),
            "bias": np.zeros(gates),
        }

    model = {"low": layer(1), "high": layer(hidden), "output": weights(hidden, 3)}
    for step in range(400):
        value = train_step(model, *batch(rng, 32), 0.5)
        if step % 100 == 0:
            print(f"step {step}: loss {value:.3f}")
    signals, labels = batch(rng, 500)
    accuracy = np.mean(scores(model, signals).argmax(axis=1) == labels)
    print(f"accuracy on new signals: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
