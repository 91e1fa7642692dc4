"""The one walk over a function: it puts variables in boxes, and applies the transformers' rules.

    total += f(x)       $total.value += _ns.call($$f.value, ($x.value,), {})

A box is never rebound, so afterwards any code can move into a closure without changing what its
names mean. That is why boxing always happens; `variables` only decides whose hooks the boxes call.

The walk is bottom-up. A rule gets one of the user's nodes with its children already rewritten, and
what it returns is not visited again. So the calls to hooks are never themselves overloaded.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any

from ..structs import Struct
from . import scopes
from .scopes import Kind, Scope
from .syntax import (
    CHILD_FIELDS,
    DELETE,
    LOAD,
    STORE,
    Builder,
    Comprehension,
    Function,
    is_variable,
    parameters_of,
)

BLOCK_PREFIX = "_ns_block_"


class Site(Builder):
    """Where a rule is being applied."""

    def __init__(self, rewriter: Rewriter, node: ast.AST, first_write: int) -> None:
        self.rewriter = rewriter
        self.origin = node
        self.scope = rewriter.scope
        self.first_write = first_write

    def as_written(self, node: ast.AST) -> Any:
        """Treat a new node, whose children are already rewritten, as one of the user's."""
        return self.rewriter.apply_rules(self.place(node), self.first_write)

    def writes(self) -> ast.expr:
        """A tuple of the names that the node assigns."""
        names = dict.fromkeys(self.scope.writes[self.first_write :])
        return self.tuple(map(self.constant, names))

    def block(self, body: Sequence[ast.stmt], parameters: Sequence[str] = ()) -> ast.expr:
        """A closure that runs `body`.

        All of a function's blocks are defined side by side at its start. Nested definitions would
        each pass on the free variables of those within, in quadratic time and space.
        """
        if not body:
            return self.runtime("skip")
        name = f"{BLOCK_PREFIX}{len(self.scope.blocks)}"
        self.scope.blocks.append(self.function(name, parameters, body))
        return self.name(name)


Rule = Callable[[Any, Site], Any]


class Transformer(Struct):
    """A set of rewrites, by the type of node. A statement's rule may return several statements."""

    name: str
    rules: Mapping[type, Rule] = field(default_factory=dict)
    closure_rules: Mapping[type, Rule] = field(default_factory=dict)
    """Rules that move code into closures. Generators and class bodies go without them."""
    prepare: Callable[[list[ast.stmt], Scope], list[ast.stmt]] | None = None
    """Rewrites a function's body before the walk enters it, under the same condition."""

    def __repr__(self) -> str:
        return self.name


variables = Transformer("variables")


class Rewriter:
    def __init__(
        self, transformers: Sequence[Transformer], outer: Scope, evaluates_annotations: bool
    ) -> None:
        self.transformers = transformers
        self.outer = self.scope = outer
        self.evaluates_annotations = evaluates_annotations
        self.rules: dict[type, list[tuple[Rule, bool]]] = {}
        for transformer in transformers:
            for kind, rule in transformer.rules.items():
                self.rules.setdefault(kind, []).append((rule, False))
            for kind, rule in transformer.closure_rules.items():
                self.rules.setdefault(kind, []).append((rule, True))

    # The walk

    def visit(self, node: Any) -> Any:
        return _VISITORS.get(type(node).__name__, Rewriter.walk)(self, node)

    def walk(self, node: ast.AST) -> Any:
        first_write = len(self.scope.writes)
        self.walk_fields(node, *CHILD_FIELDS[type(node)])
        return self.apply_rules(node, first_write) if type(node) in self.rules else node

    def walk_fields(self, node: ast.AST, *fields: str) -> None:
        for name in fields:
            child = getattr(node, name, None)
            if isinstance(child, ast.AST):
                setattr(node, name, self.visit(child))
            elif type(child) is list:
                setattr(node, name, self.walk_list(child))

    def walk_list(self, nodes: list[Any]) -> list[Any]:
        visited: list[Any] = []
        for node in nodes:
            result = self.visit(node) if isinstance(node, ast.AST) else node
            visited += result if type(result) is list else (result,)
        return visited

    def apply_rules(self, node: Any, first_write: int = 0) -> Any:
        """Apply the rules for `node` in turn, until one of them replaces it."""
        site = Site(self, node, first_write)
        for rule, makes_closures in self.rules.get(type(node), ()):
            if makes_closures and self.scope.opaque:
                continue
            if (result := rule(node, site)) is not node:
                return result
        return node

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        around, self.scope = self.scope, scope
        yield scope
        self.scope = around

    # Names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in ("__class__", "__debug__"):  # the compiler itself provides these
            return node
        name = self.scope.mangle(node.id)
        owner, is_free = self.scope.resolve(name)
        if not owner.is_boxed:
            return node
        if type(node.ctx) is not ast.Load:
            self.scope.log_write(name, owner)
        build = Builder(node)
        view = "free_value" if is_free and owner.kind is not Kind.CLOSURE else "value"
        return build.attribute(build.name(owner.box(name)), view, node.ctx)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        self.walk_fields(node, "value", "target")
        return Builder(node).store(node.target, node.value) if is_variable(node.target) else node

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return Builder(node).place(ast.Pass())

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        self.walk_fields(node, "value", "target")
        if self.scope.kind is Kind.FUNCTION:  # where annotations are never evaluated
            node.annotation, node.simple = Builder(node).constant(None), 0
        elif self.evaluates_annotations:
            self.walk_fields(node, "annotation")
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        """Hand over what `super`, `locals` and their like would seek in the calling frame."""
        name = node.func.id if isinstance(node.func, ast.Name) else None
        is_bare = not node.args and not node.keywords
        if name not in ("eval", "exec") and not (is_bare and name in _BARE_FRAME_BUILTINS):
            return self.walk(node)
        if self.scope.resolve(name)[0].kind is not Kind.MODULE:
            return self.walk(node)

        build = Builder(node)
        *_, function = frame = list(self.scope.up_to_statement())
        if name == "super":
            if function.class_name and function.first_parameter:
                node.args = [build.name("__class__"), build.name(function.first_parameter)]
            return self.walk(node)
        self.walk_fields(node, "func", "args", "keywords")
        if function.kind is not Kind.FUNCTION:  # a class body's frame is as Python made it
            return node
        if function.parent is self.outer:
            frame.append(self.outer)
        boxes = [
            build.name(scope.box(variable))
            for scope in reversed(frame)
            for variable in scope.names
            if scope.is_boxed and not variable.startswith("_ns_")
        ]
        node.func = build.hook("in_frame", node.func, *boxes)
        return self.apply_rules(node)

    # Statements that can only bind a plain name: we let them, and copy it into the box

    def copies(self, names: Sequence[str], build: Builder) -> list[ast.expr]:
        targets = [(self.visit_Name(build.name(name, STORE)), name) for name in names]
        return [build.store(to, build.name(name)) for to, name in targets if is_variable(to)]

    def then_copy(self, rewritten: Any, names: Sequence[str], build: Builder) -> list[ast.stmt]:
        statements = rewritten if type(rewritten) is list else [rewritten]
        return [*statements, *map(build.statement, self.copies(names, build))]

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        return self.then_copy(self.apply_rules(node), scopes.names_bound_by(node), Builder(node))

    visit_ImportFrom = visit_Import

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        self.walk_fields(node, "type", "body")
        build = Builder(node)
        if node.name and (copies := self.copies([node.name], build)):
            # As Python does: assigning first lets the handler delete the name itself.
            unbind: list[ast.stmt] = [
                build.assign(self.visit(build.name(node.name, STORE)), build.constant(None)),
                build.place(ast.Delete([self.visit(build.name(node.name, DELETE))])),
            ]
            node.body = [build.statement(*copies), build.place(ast.Try(node.body, [], [], unbind))]
        return self.apply_rules(node)

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        rules, self.rules = self.rules, {}  # a pattern may hold dotted names, but no calls
        self.walk_fields(node, "pattern")
        self.rules = rules
        self.walk_fields(node, "guard", "body")
        build = Builder(node.pattern)
        copies = self.copies(scopes.names_bound_by(node.pattern), build)
        if node.guard is None:
            node.body[:0] = map(build.statement, copies)
        elif copies:
            node.guard = build.last(*copies, node.guard)
        return node

    def visit_TypeAlias(self, node: Any) -> list[ast.stmt]:
        with self.inside(scopes.type_parameter_scope(node, self.scope)):
            self.walk_fields(node, "type_params", "value")
        return self.then_copy(node, [node.name.id], Builder(node))

    # Scopes

    def new_boxes(self, build: Builder, parameters: Sequence[ast.arg] = ()) -> dict[str, ast.expr]:
        """The boxes to make on entry to the current scope. Ask once its code has been visited."""
        scope, boxes = self.scope, dict[str, ast.expr]()
        if scope.parent is self.outer:
            for outside, maker in zip(self.outer.outwards(), ("free", "global_")):
                for name in outside.names:
                    boxes[outside.box(name)] = build.hook(maker, build.constant(name))
        given = {scope.mangle(parameter.arg) for parameter in parameters}
        for name in scope.names:
            if name in given:
                box = build.hook("parameter", build.constant(name), build.name(name, LOAD))
            else:
                box = build.hook("local", build.constant(name))
            boxes[scope.box(name)] = box
        return boxes

    def with_type_parameters(self, node: ast.AST) -> Scope:
        is_generic = getattr(node, "type_params", None)
        return scopes.type_parameter_scope(node, self.scope) if is_generic else self.scope

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        self.walk_fields(node, "decorator_list")
        self.walk_fields(node.args, "defaults", "kw_defaults")
        with self.inside(self.with_type_parameters(node)):
            self.walk_fields(node, "type_params")
            if self.evaluates_annotations:
                self.walk_list(parameters_of(node))
                self.walk_fields(node, "returns")
            self.rewrite_function(node)
        return self.then_copy(node, [node.name], Builder(node))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.walk_fields(node.args, "defaults", "kw_defaults")
        self.rewrite_function(node)
        return node

    def rewrite_function(self, node: Function) -> None:
        """Rewrite the body of a function, in place."""
        build = Builder(node)
        with self.inside(scopes.function_scope(node, self.scope)) as scope:
            if isinstance(node, ast.Lambda):
                self.walk_fields(node, "body")
                self.apply_rules(node)
                boxes = self.new_boxes(build, parameters_of(node))
                body = build.closure(node.body, boxes)
                node.body = build.hook("run_lambda", body, *boxes.values())
                return
            docstring = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
            for transformer in self.transformers:
                if transformer.prepare and not scope.opaque:
                    node.body = transformer.prepare(node.body, scope)
            self.walk_fields(node, "body")
            self.apply_rules(node)
            boxes = self.new_boxes(build, parameters_of(node))
            entry = [build.assign(build.name(name, STORE), box) for name, box in boxes.items()]
            node.body = [*docstring, *entry, *scope.blocks, *node.body]

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        self.walk_fields(node, "decorator_list")
        with self.inside(self.with_type_parameters(node)):
            self.walk_fields(node, "type_params", "bases", "keywords")
            with self.inside(scopes.class_scope(node, self.scope)):
                self.walk_fields(node, "body")
        return self.then_copy(self.apply_rules(node), [node.name], Builder(node))

    def visit_ListComp(self, node: Comprehension) -> ast.expr:
        build, outermost = Builder(node), node.generators[0]
        scope = scopes.comprehension_scope(node, self.scope)
        first = self.visit(outermost.iter)  # the one part that is evaluated outside
        outermost.iter = build.constant(None)
        with self.inside(scope):
            self.walk_fields(node, *CHILD_FIELDS[type(node)])
            if not scope.is_boxed:
                outermost.iter = first
                return node
            outermost.iter = Builder(first).name("_ns_first")
            body = self.apply_rules(node)
            return build.let({"_ns_first": first, **self.new_boxes(build)}, body)

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp


_BARE_FRAME_BUILTINS = ("super", "locals", "vars", "dir", "globals")
_VISITORS: dict[str, Callable[[Rewriter, Any], Any]] = {
    name.removeprefix("visit_"): method
    for name, method in vars(Rewriter).items()
    if name.startswith("visit_")
}
