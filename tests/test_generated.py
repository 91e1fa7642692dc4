"""Random programs give Python's answer. `python -m generated` runs more, and shrinks failures."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from generated.compare import check
from generated.programs import generate

seeds = st.integers(0, 2**32)
# A smaller seed is not a smaller program, so there is nothing for Hypothesis to shrink.
quick = settings(derandomize=True, deadline=None, database=None, phases=[Phase.generate])


@settings(quick, max_examples=80)
@given(seeds)
def test_programs(seed):
    check(generate(seed))


@settings(quick, max_examples=10)
@given(seeds)
def test_smooth_programs(seed):
    check(generate(seed, smooth=True), smooth=True)


@pytest.mark.timeout(300)
def test_threads_do_not_change_bits():
    def digests(threads):
        script = "from generated.compare import print_digests; print_digests(range(15))"
        return subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parent,
            env=os.environ | {"NUMSTAGE_NUM_THREADS": str(threads)},
            text=True,
        ).splitlines()

    assert digests(1) == digests(3)
