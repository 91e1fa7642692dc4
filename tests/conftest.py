"""Settings for the whole suite."""

import os

import pytest

import numstage
from numstage import loops
from passes import Trace

# Tests must compile what they check, and must leave nothing in the developer's cache.
os.environ["NUMSTAGE_CACHE"] = "off"
# A built-in rule that fails must fail the test, and not be skipped with a warning.
numstage.config.on_opt_error = "raise"


@pytest.fixture
def trace(monkeypatch):
    trace = Trace()
    monkeypatch.setenv("NUMSTAGE_CACHE", "off")
    monkeypatch.setattr(loops, "PASSES", list(map(trace.watching, loops.PASSES)))
    return trace
