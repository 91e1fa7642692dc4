"""State-vector simulation of layers of qubit rotations and CNOTs: each qubit's Z expectation."""

import math

import numpy as np


def run(angles: np.ndarray) -> np.ndarray:
    layers, qubits, _ = angles.shape
    state = np.zeros(2**qubits, dtype=np.complex128)
    state[0] = 1.0
    index = np.arange(2**qubits)
    for layer in range(layers):
        for q in range(qubits):
            theta, phi = angles[layer, q]
            cos, sin, phase = math.cos(theta / 2), math.sin(theta / 2), np.exp(1j * phi)
            pairs = state.reshape(-1, 2, 2**q)
            zero, one = pairs[:, 0].copy(), pairs[:, 1].copy()
            pairs[:, 0] = cos * zero - sin * one
            pairs[:, 1] = phase * (sin * zero + cos * one)
        for q in range(qubits - 1):
            state = state[index ^ (((index >> q) & 1) << (q + 1))]
    probability = np.abs(state) ** 2
    expectation = np.empty(qubits)
    for q in range(qubits):
        expectation[q] = probability @ (1 - 2 * ((index >> q) & 1))
    return expectation


def inputs(size: str) -> tuple:
    layers, qubits = {"small": (4, 7), "large": (6, 16)}[size]
    return (np.random.default_rng(0).uniform(0, 1.5, (layers, qubits, 2)),)


def numba_version():
    from numba import njit, prange

    @njit
    def rotate(re, im, q, cos, sin, real, imag):
        stride = np.uint64(1 << q)  # unsigned indices need no wraparound check
        for base in range(0, len(re), 2 << q):
            for offset in range(stride):
                i = np.uint64(base) + np.uint64(offset)
                j = i + stride
                x, y = sin * re[i] + cos * re[j], sin * im[i] + cos * im[j]
                re[i], im[i] = cos * re[i] - sin * re[j], cos * im[i] - sin * im[j]
                re[j], im[j] = real * x - imag * y, real * y + imag * x

    def simulate(angles):
        layers, qubits, _ = angles.shape
        n = 1 << qubits
        state, spare = np.zeros((2, n)), np.empty((2, n))
        state[0, 0] = 1.0
        for layer in range(layers):
            for q in range(qubits):
                theta, phi = angles[layer, q, 0], angles[layer, q, 1]
                cos, sin = math.cos(theta / 2), math.sin(theta / 2)
                real, imag = math.cos(phi), math.sin(phi)
                width = max(n // 8, 2 << q) if n > 1024 else n
                for part in prange(n // width):
                    low, high = part * width, (part + 1) * width
                    rotate(state[0, low:high], state[1, low:high], q, cos, sin, real, imag)
            for k in prange(n):  # the chain of CNOTs as one gather
                i = np.int64(k)
                source = np.uint64((i ^ (i << 1)) & (n - 1))
                spare[0, k], spare[1, k] = state[0, source], state[1, source]
            state, spare = spare, state
        expectation = np.empty(qubits)
        for qubit in prange(qubits):
            total = 0.0
            for j in range(n):
                total += (state[0, j] ** 2 + state[1, j] ** 2) * (1 - 2 * ((j >> qubit) & 1))
            expectation[qubit] = total
        return expectation

    return {"serial": njit(simulate), "parallel": njit(simulate, parallel=True)}


def jax_version():
    return None
