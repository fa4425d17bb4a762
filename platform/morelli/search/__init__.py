"""The search index, and queries on it."""

from morelli.calling import make_callable

make_callable(__name__, "morelli.search.query", "search")
