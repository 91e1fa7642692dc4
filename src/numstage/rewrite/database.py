"""Named, tagged rewrites. A query picks some, and each kind of database says how they run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ..settings import suggestion
from .drivers import Equilibrium, FailureCallback, InOrder, Rewrite, Walk, report_failure
from .local import LocalRule
from .observers import APPROXIMATE, Entry, Profile


class Query:
    """Matches what has some `+tag`, every `&tag` and no `-tag`."""

    def __init__(self, terms: Iterable[str]) -> None:
        terms = list(terms)
        self.some, self.every, self.none = (
            {term[1:] for term in terms if term[0] == sign} for sign in "+&-"
        )

    def matches(self, tags: frozenset[str]) -> bool:
        return not self.some.isdisjoint(tags) and self.every <= tags and self.none.isdisjoint(tags)


class Database:
    """An entry's tags are its own, its name, and those of the databases around it."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}

    def register(self, name: str, rewrite: Any, *tags: str) -> None:
        if name in self.entries:
            raise ValueError(f"a rewrite named {name!r} is already registered: `remove` it first")
        if not (callable(rewrite) or isinstance(rewrite, Database)):
            raise TypeError(f"a {type(rewrite).__name__} is neither a rewrite nor a database")
        self.entries[name] = Entry(name, rewrite, frozenset((name, *tags)))

    def remove(self, name: str) -> None:
        del self.entries[self._entry(name).name]

    def __getitem__(self, name: str) -> Any:
        return self._entry(name).rewrite

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def _entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise KeyError(f"no rewrite is named {name!r}{suggestion(name, self.entries)}")
        return self.entries[name]

    def _within(self, around: frozenset[str]) -> Iterator[Entry]:
        return (
            Entry(name, rewrite, tags | around) for name, rewrite, tags in self.entries.values()
        )

    def leaves(self, around: frozenset[str] = frozenset()) -> Iterator[Entry]:
        """The rewrites of this database and of those inside it."""
        for entry in self._within(around):
            is_nested = isinstance(entry.rewrite, Database)
            yield from entry.rewrite.leaves(entry.tags) if is_nested else [entry]

    def tags(self) -> set[str]:
        entries = self.entries.values()
        inner = (x.rewrite.tags() for x in entries if isinstance(x.rewrite, Database))
        return set().union(*(x.tags for x in entries), *inner)

    def check_terms(self, terms: Iterable[str]) -> None:
        known = self.tags()
        for term in terms:
            if term[:1] not in ("+", "-", "&"):
                raise ValueError(f"a term starts with +, - or &: is '+{term}' meant?")
            if term[1:] not in known | APPROXIMATE:
                raise ValueError(f"unknown tag {term[1:]!r}{suggestion(term[1:], known)}")

    def query(self, *terms: str) -> Rewrite:
        """The entries that now have some `+tag`, every `&tag` and no `-tag`, as one rewrite."""
        self.check_terms(terms)
        return self.select(Query(terms))

    def select(self, query: Query, around: frozenset[str] = frozenset()) -> Rewrite:
        chosen = []
        for entry in self._within(around):
            if isinstance(entry.rewrite, Database):
                chosen.append(entry._replace(rewrite=entry.rewrite.select(query, entry.tags)))
            elif query.matches(entry.tags):
                chosen.append(entry)
        return self._combine(chosen)

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        raise NotImplementedError


class SequenceDB(Database):
    """Runs its rewrites once each, by position. One that is given none goes last."""

    def __init__(self) -> None:
        super().__init__()
        self.positions: dict[str, float] = {}

    def register(self, name: str, rewrite: Any, *tags: str, position: float | None = None) -> None:
        last = max((self.positions[other] for other in self), default=-1)
        place = last + 1 if position is None else float(position)
        super().register(name, rewrite, *tags)
        self.positions[name] = place
        self.entries = dict(sorted(self.entries.items(), key=lambda item: self.positions[item[0]]))

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        return InOrder(chosen)


class EquilibriumDB(Database):
    """Runs its rewrites until none applies.

    With `ignore_newtrees`, the nodes that a rule makes wait for the next round. A `cleanup`
    rewrite runs after every round, and a `final_opt` once, after the last.
    """

    def __init__(self, ignore_newtrees: bool = False) -> None:
        super().__init__()
        self.ignore_newtrees = ignore_newtrees
        self._roles: dict[str, str] = {}

    def register(
        self, name: str, rewrite: Any, *tags: str, final_opt: bool = False, cleanup: bool = False
    ) -> None:
        if final_opt and cleanup:
            raise ValueError("`final_opt` and `cleanup` cannot both be true")
        super().register(name, rewrite, *tags)
        usual = "rule" if isinstance(rewrite, LocalRule) else "other"
        self._roles[name] = "final" if final_opt else "cleanup" if cleanup else usual

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        rules, *others = (
            [entry for entry in chosen if self._roles[entry.name] == role]
            for role in ("rule", "other", "cleanup", "final")
        )
        return Equilibrium(Walk(rules, not self.ignore_newtrees), *map(InOrder, others))


class LocalGroupDB(Database):
    """Gives each node to the first of its local rules that applies.

    With `apply_all_opts` the rules go on to the nodes that they make. With `profile`, the
    attribute of that name counts their work.
    """

    def __init__(self, apply_all_opts: bool = False, profile: bool = False) -> None:
        super().__init__()
        self.apply_all_opts, self.profile = apply_all_opts, Profile() if profile else None

    def register(self, name: str, rewrite: Any, *tags: str) -> None:
        if not isinstance(rewrite, LocalRule):
            raise TypeError(f"{name} is not a local rule: make it with `local_optimizer`")
        super().register(name, rewrite, *tags)

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        return Walk(chosen, self.apply_all_opts, profile=self.profile)


class TopoDB(Database):
    """One walk with the rules of a group, which it shares.

    `failure_callback(error, name, node)` takes the place of `config.on_opt_error`.
    """

    def __init__(self, db: LocalGroupDB, failure_callback: FailureCallback | None = None) -> None:
        if not isinstance(db, LocalGroupDB):
            raise TypeError(f"TopoDB needs a LocalGroupDB, not a {type(db).__name__}")
        self.db, self.entries = db, db.entries
        self.failure_callback = failure_callback or report_failure

    def register(self, name: str, rewrite: Any, *tags: str) -> None:
        self.db.register(name, rewrite, *tags)

    def _combine(self, chosen: list[Entry]) -> Rewrite:
        return Walk(chosen, self.db.apply_all_opts, self.failure_callback, self.db.profile)
