"""Every case in conformance/ does under `jit` what it does in plain Python, or may be refused.

To survive a crash or to compare another engine, run `python tests/conformance/run.py` instead.
"""

from pathlib import Path

import pytest

from conformance import run as runner


def cases():
    for path in sorted(Path(runner.__file__).parent.glob("[!_]*.py")):
        if path.name != "run.py":
            module = runner.load_module(path)
            may_refuse = {function.__name__ for function in getattr(module, "MAY_REFUSE", ())}
            for name, case in runner.list_cases(module).items():
                yield pytest.param(*case, name in may_refuse, id=f"{path.stem}.{name}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "make_calls", "may_refuse"), list(cases()))
def test_case(function, make_calls, may_refuse):
    status, detail = runner.check(function, make_calls, runner.load_engine("numstage"))
    assert status == "same" or (status == "refused" and may_refuse), f"{status}: {detail}"
