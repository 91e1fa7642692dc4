"""Classes that are declared by their fields, as dataclasses are, but share their methods.

`dataclass` compiles up to six methods for each class, which made it a fifth of `import numstage`.
"""

from __future__ import annotations

import dataclasses
import inspect
from dataclasses import MISSING, Field
from typing import Any, ClassVar, Self, dataclass_transform


class _Fielded:
    """Each annotation of a subclass is a field."""

    FIELDS: ClassVar[dict[str, Field[Any]]] = {}
    __match_args__: ClassVar[tuple[str, ...]]
    _DEFAULTS: ClassVar[dict[str, Any]]
    _WITHOUT_DEFAULT: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        inherited = (vars(base).get("FIELDS", {}) for base in reversed(cls.__mro__))
        cls.FIELDS = {name: field for fields in inherited for name, field in fields.items()}
        for name, annotation in inspect.get_annotations(cls).items():
            if "ClassVar" not in str(annotation):
                field: Any = getattr(cls, name, MISSING)
                if not isinstance(field, Field):
                    field = dataclasses.field(default=field)
                field.name, field.type, cls.FIELDS[name] = name, annotation, field
        positional = (name for name, field in cls.FIELDS.items() if field.kw_only is not True)
        cls.__match_args__ = tuple(positional)  # type: ignore[misc]
        cls._DEFAULTS = {name: field.default for name, field in cls.FIELDS.items()}
        cls._WITHOUT_DEFAULT = tuple(name for name, x in cls._DEFAULTS.items() if x is MISSING)

    def __init__(self, /, *args: Any, **given: Any) -> None:
        values = self.__dict__
        values |= self._DEFAULTS
        values.update(zip(self.__match_args__, args), **given)
        if len(args) > len(self.__match_args__) or (given and given.keys() - self.FIELDS.keys()):
            raise TypeError(f"{type(self).__name__} has only the fields {', '.join(self.FIELDS)}")
        for name in self._WITHOUT_DEFAULT:
            if values[name] is MISSING:
                values[name] = _made(self.FIELDS[name])

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)!r}" for name in self.FIELDS)
        return f"{type(self).__name__}({', '.join(fields)})"


def _made(field: Field[Any]) -> Any:
    if field.default_factory is MISSING:
        raise TypeError(f"the field {field.name!r} needs a value")
    return field.default_factory()


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class Struct(_Fielded):
    """Fields that may change. An instance is equal only to itself."""


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Frozen(_Fielded):
    """Fields that never change, as the type checker sees to. Instances compare by them."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)
