"""A kernel's machine code, linked into this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..errors import Failure, Source
from ..graph import Graph
from . import cpython, runtime
from .imports import Import
from .machine import Image, Library, assemble


class Variant:
    """`failures` has what to raise for each number, from one up, that the code can fail with."""

    def __init__(
        self,
        image: Image,
        imports: Mapping[str, Import],
        failures: Sequence[tuple[Failure, Source | None]],
    ) -> None:
        self.image, self.imports, self.failures = image, imports, failures
        self._found = {name: wanted.find() for name, wanted in imports.items()}
        outside = {name: address for name, (address, _) in self._found.items()}
        self._library = Library(
            image, cpython.library(), *runtime.libraries(image), outside=outside
        )

    @property
    def address(self) -> int:
        return self._library.addresses["kernel"]

    @staticmethod
    def of(graph: Graph) -> Variant:
        from .kernel import emit_kernel  # here, because code from disk needs no emitter

        program = emit_kernel(graph)
        assert program.module.addresses.keys() == program.objects.imports.keys()
        return Variant(assemble(program.module), program.objects.imports, program.failures)
