"""Running one statement in the transaction of any driver. Each is known by its methods, so none is a dependency."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, Protocol

from . import _native
from ._calls import outcome, wait

Statement = tuple[str, list[str]]
"""SQL that ends in `($1)` if it has a value."""


class AsyncTransaction(Protocol):
    """An async connection of psycopg, asyncpg or SQLAlchemy, or an `AsyncSession`."""

    def execute(self, *args: Any, **kwargs: Any) -> Awaitable[Any]: ...


Awaited = AsyncTransaction | Callable[[str, list[str]], Awaitable[Any]]


def _answer_of(row: object) -> str:
    """The one value in a row or a list of rows, whatever their class."""
    while isinstance(row, Mapping | Sequence) and not isinstance(row, str):
        row = next(iter(row.values() if isinstance(row, Mapping) else row), None)
    return row if isinstance(row, str) else ""


def _with_percent(sql: str, values: list[str]) -> tuple[str, list[str] | None]:
    return (sql.replace("%", "%%").removesuffix("$1)") + "%s)", values) if values else (sql, None)


def _for_sqlalchemy(sql: str, values: list[str]) -> tuple[Any, dict[str, str]]:
    escaped = sql.replace(":", r"\:")
    text = escaped.removesuffix("$1)") + ":message)" if values else escaped
    return sys.modules["sqlalchemy"].text(text), {"message": values[0]} if values else {}


def _by_sqlalchemy(session: Any, statement: Statement) -> object:
    return session.execute(*_for_sqlalchemy(*statement)).scalar()


async def _by_async_sqlalchemy(session: Any, statement: Statement) -> object:
    return (await session.execute(*_for_sqlalchemy(*statement))).scalar()


def _plain_cursor(connection: Any) -> Any:
    """That of psycopg or of Django. The factories of a psycopg connection may take other SQL, or want other columns."""
    psycopg = sys.modules.get("psycopg")
    if not psycopg or not isinstance(connection, psycopg.BaseConnection):
        return connection.cursor()
    kind = psycopg.AsyncCursor if isinstance(connection, psycopg.AsyncConnection) else psycopg.Cursor
    return kind(connection, row_factory=psycopg.rows.tuple_row)


def _by_cursor(connection: Any, statement: Statement) -> object:
    with _plain_cursor(connection) as cursor:
        cursor.execute(*_with_percent(*statement))
        return cursor.fetchone()


async def _by_async_psycopg(connection: Any, statement: Statement) -> object:
    async with _plain_cursor(connection) as cursor:
        await cursor.execute(*_with_percent(*statement))
        return await cursor.fetchone()


async def _by_asyncpg(connection: Any, statement: Statement) -> object:
    return await connection.fetchval(statement[0], *statement[1])


def _by_function(function: Any, statement: Statement) -> object:
    if inspect.isawaitable(rows := function(*statement)):
        raise TypeError("the function that runs SQL returned an awaitable; make it an async def")
    return rows


async def _by_async_function(function: Any, statement: Statement) -> object:
    return await function(*statement)


def _driver_of(it: Any) -> tuple[Any, Callable[[Any, Statement], Any]]:
    is_async = inspect.iscoroutinefunction(getattr(it, "execute", it))
    if any(kind.__module__.startswith("sqlalchemy.") for kind in type(it).__mro__) and hasattr(it, "execute"):
        return it, _by_async_sqlalchemy if is_async else _by_sqlalchemy
    if hasattr(it, "fetchval"):
        return it, _by_asyncpg
    if callable(getattr(it, "cursor", None)):
        return it, _by_async_psycopg if is_async else _by_cursor
    # A transaction or a cursor knows where it runs. A pool's `connection` is a method.
    for inner in (getattr(it, name, None) for name in ("session", "connection")):
        if inner is not None and not callable(inner):
            return _driver_of(inner)
    if inspect.isroutine(it):
        return it, _by_async_function if is_async else _by_function
    raise TypeError(
        f"this {type(it).__name__} has no transaction; give the connection or the session on which yours is open, "
        "which in Django is django.db.connection"
    )


def run_in(transaction: object, call: _native.Call) -> Coroutine[Any, Any, None] | None:
    """Run a call's statements in a transaction. If that is asynchronous, the caller must await this."""
    target, run = _driver_of(transaction)
    if not inspect.iscoroutinefunction(run):
        wait(call, lambda statement: _answer_of(run(target, statement)))
        return None

    async def perform(statement: Statement) -> str:
        return _answer_of(await run(target, statement))

    async def in_transaction() -> None:
        await outcome(call, perform)

    return in_transaction()
