"""Decorators that turn a small program into a test: compiled, it must do what Python does."""

import copy
import inspect
import warnings

import pytest

import numstage as ns
from conformance import run as runner


def _calls(calls):
    return [copy.deepcopy(call if type(call) is tuple else (call,)) for call in calls]


def _test(function, make_calls, allowed):
    def test():
        with warnings.catch_warnings(action="ignore"):
            status, detail = runner.check(function, make_calls, runner.load_engine("numstage"))
        assert status in allowed, f"{status}: {detail}"

    return test


def same(*calls):
    """Each call is a tuple of arguments, or one argument."""
    return lambda function: _test(function, lambda: _calls(calls), ["same"])


def same_or_refused(*calls):
    return lambda function: _test(function, lambda: _calls(calls), ["same", "refused"])


def scenario(function):
    """For a function that takes `jit`, and returns what it saw. It also runs without compiling."""
    return _test(function, None, ["same"])


def refused(reason, *args):
    """The error must give this reason briefly, with a line of the function and a hint."""

    def decorate(function):
        def test():
            with pytest.raises(ns.StagingError, match=reason) as caught:
                ns.jit(function)(*copy.deepcopy(args))
            lines, first = inspect.getsourcelines(function)
            error = caught.value
            assert error.at.filename == function.__code__.co_filename
            assert first + 1 < error.at.line < first + len(lines)
            assert error.hint and len(str(error).splitlines()) <= 4

        return test

    return decorate
