"""How each driver opens a transaction. `begin` gives what leasekit is given, and how to run SQL in it."""

from contextlib import asynccontextmanager, contextmanager
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import asyncpg
import django.conf
import django.db
import psycopg
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm


@contextmanager
def with_psycopg(url, is_open=True):
    with psycopg.connect(url, autocommit=not is_open, row_factory=psycopg.rows.dict_row) as connection:
        yield connection, connection.execute


@contextmanager
def with_function(url, is_open=True):
    with psycopg.connect(url, autocommit=not is_open, cursor_factory=psycopg.RawCursor) as connection:
        yield lambda sql, values: connection.execute(sql, values).fetchall(), connection.execute


def _alchemy(url, driver, is_open):
    options = {"poolclass": sqlalchemy.NullPool, "isolation_level": None if is_open else "AUTOCOMMIT"}
    return {"url": url.replace("postgres:", f"postgresql+{driver}:"), **options}


@contextmanager
def with_sqlalchemy(url, is_open=True):
    engine = sqlalchemy.create_engine(**_alchemy(url, "psycopg", is_open))
    with sqlalchemy.orm.Session(engine) as session, session.begin():
        yield session, lambda sql: session.execute(sqlalchemy.text(sql))


@cache
def _configure_django(url):
    parts = urlsplit(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": parts.username}
    place = {"HOST": parts.hostname, "PORT": parts.port, "OPTIONS": dict(parse_qsl(parts.query))}
    django.conf.settings.configure(DATABASES={"default": database | place})
    django.setup()


@contextmanager
def with_django(url, is_open=True):
    try:
        with django.db.transaction.atomic() if is_open else django.db.connection.cursor():
            yield django.db.connection, lambda sql: django.db.connection.cursor().execute(sql)
    finally:
        django.db.connection.close()


@asynccontextmanager
async def with_async_psycopg(url, is_open=True):
    async with await psycopg.AsyncConnection.connect(url, autocommit=not is_open) as connection:
        yield connection, connection.execute


@asynccontextmanager
async def with_asyncpg(url, is_open=True):
    async with asyncpg.create_pool(url, min_size=1, max_size=1) as pool:
        if not is_open:
            yield pool, pool.execute
            return
        async with pool.acquire() as connection, connection.transaction():
            yield connection, connection.execute


@asynccontextmanager
async def with_async_sqlalchemy(url, is_open=True):
    engine = sqlalchemy.ext.asyncio.create_async_engine(**_alchemy(url, "asyncpg", is_open))
    async with sqlalchemy.ext.asyncio.AsyncSession(engine) as session, session.begin() as transaction:
        yield transaction, lambda sql: session.execute(sqlalchemy.text(sql))


BLOCKING = {"psycopg": with_psycopg, "function": with_function, "sqlalchemy": with_sqlalchemy, "django": with_django}
ASYNC = {"async-psycopg": with_async_psycopg, "asyncpg": with_asyncpg, "async-sqlalchemy": with_async_sqlalchemy}


def find(name, url):
    if name == "django":
        _configure_django(url)
    return lambda **options: (BLOCKING | ASYNC)[name](url, **options)
