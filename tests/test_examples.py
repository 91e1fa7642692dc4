"""The examples run, and reach what they set out to."""

import runpy
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"


def main_of(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]


def test_the_ode_fit_finds_its_parameters():
    truth, fitted = main_of("fit_ode.py")()
    np.testing.assert_allclose(fitted, truth, rtol=0.03)


def test_the_gru_learns():
    assert main_of("train_gru.py")() > 0.95
