"""Python's numbers in code that is not converted, such as a `__post_init__` or a library.

No hook sees its operators, but the tensor's class does. So while a run has made a tensor of some
class stand for a number, that class's operators ask `arithmetic` about such tensors.
"""

from __future__ import annotations

import functools
import operator
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..conversion.defaults import PLAIN_OPERATORS
from .arithmetic import operate
from .bounds import BITWISE, COMPARISONS, Operator
from .numbers import number_of, traced_number
from .origins import Origin, module_origin
from .run import run

_lock = threading.Lock()
_runs = Counter[type]()  # how many need each class, in all threads
_own_methods: dict[type, dict[str, Any]] = {}


def _operate(function: Operator, *operands: Any) -> Any:
    active, numbers = run(), list(map(number_of, operands))
    if not all(number or active.framework.is_tensor(x) for x, number in zip(operands, numbers)):
        return function(*operands)
    is_logical = PLAIN_OPERATORS.get(function, function) in (*BITWISE, *COMPARISONS)
    if not is_logical and all(number and number.kind is bool for number in numbers):
        # `asarray` gives the very same tensor, so this may as well be the framework's `or`.
        reason = "code that is not converted cannot do arithmetic on traced bools"
        active.refuse(reason, "pass it `int` of each, or compute this in a function that you call")
    return operate(function, *operands)


def _answers() -> Iterator[tuple[str, Callable[..., Any]]]:
    unary = operator.neg, operator.pos, operator.abs, operator.invert
    for function in (*PLAIN_OPERATORS, *PLAIN_OPERATORS.values(), *COMPARISONS, *unary):
        yield f"__{function.__name__.strip('_')}__", functools.partial(_operate, function)
    for function in PLAIN_OPERATORS.values():
        yield f"__r{function.__name__.strip('_')}__", lambda a, b, f=function: _operate(f, b, a)
    yield from ((name, lambda x, *memo: x) for name in ("__copy__", "__deepcopy__"))


_ANSWERS = dict(_answers())


def _intercepted(original: Any, answer: Callable[..., Any]) -> Callable[..., Any]:
    def method(*args: Any, **keywords: Any) -> Any:
        caller = module_origin(sys._getframe(1).f_globals.get("__name__") or "")
        is_asked = caller not in (Origin.OURS, Origin.FRAMEWORK) and any(map(traced_number, args))
        return answer(*args) if is_asked else original(*args, **keywords)

    return method


@contextmanager
def as_numbers(cls: type) -> Iterator[None]:
    """The class is put back when no run needs it, since it may be that of every eager tensor."""
    names = [name for name in _ANSWERS if hasattr(cls, name)]
    with _lock:
        if not _runs[cls]:
            _own_methods[cls] = dict(vars(cls))
            for name in names:
                setattr(cls, name, _intercepted(getattr(cls, name), _ANSWERS[name]))
        _runs[cls] += 1
    try:
        yield
    finally:
        with _lock:
            _runs[cls] -= 1
            for name in names if not _runs[cls] else ():
                own = _own_methods[cls]
                setattr(cls, name, own[name]) if name in own else delattr(cls, name)
