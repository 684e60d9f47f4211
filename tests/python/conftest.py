import os
import uuid
from types import SimpleNamespace

import leasekit
import psycopg
import pytest


@pytest.fixture
def memory():
    return leasekit.open("memory:")


@pytest.fixture
def postgres():
    """A schema of its own, with the table `effects`."""
    base, schema = os.environ["TEST_POSTGRES"], f"t_{uuid.uuid4().hex}"
    url = f"{base}?scope=job&leasekit_schema={schema}"
    with psycopg.connect(base, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.effects (n integer)")
        yield SimpleNamespace(
            base=base,
            url=url,
            schema=schema,
            store=leasekit.open(url),
            effects=lambda: [n for (n,) in admin.execute(f"SELECT n FROM {schema}.effects ORDER BY n")],
            leases=lambda: admin.execute(
                f"SELECT holder, checkpoint FROM {schema}.leases_status WHERE key = 'a'"
            ).fetchall(),
            # As an operator's mistake would, this ends every hold and turn at its next write.
            delete_rows=lambda: admin.execute(f"DELETE FROM {schema}.leases WHERE scope = 'job'"),
        )


@pytest.fixture(params=["memory", "sqlite", "dynamodb", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").url
    urls = {"memory": "memory:", "sqlite": f"sqlite:{tmp_path}/leases.db", "dynamodb": f"dynamodb://t{uuid.uuid4()}"}
    return urls[request.param]
