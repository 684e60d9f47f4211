import asyncio
import base64
import json
import os
import threading
import urllib.request
import uuid

import leasekit
import psycopg
import pytest
from support import in_loop, until

NUMBERS = [1, 2, 3, 4, 5]


def call(operation, **request):
    headers = {"x-amz-target": f"Kinesis_20131202.{operation}"}
    sent = urllib.request.Request(os.environ["AWS_ENDPOINT_URL_KINESIS"], json.dumps(request).encode(), headers)
    with urllib.request.urlopen(sent) as answer:
        return json.load(answer)


@pytest.fixture
def stream():
    name = str(uuid.uuid4())
    call("CreateStream", StreamName=name, ShardCount=1)
    until(
        lambda: call("DescribeStreamSummary", StreamName=name)["StreamDescriptionSummary"]["StreamStatus"] == "ACTIVE"
    )
    for number in NUMBERS:
        call("PutRecord", StreamName=name, PartitionKey="key", Data=base64.b64encode(b"%d" % number).decode())
    return name


def test_a_batch_that_fails_comes_again_from_its_checkpoint(memory, stream):
    seen, stop = [], threading.Event()

    def handler(batch):
        for record in batch.records:
            assert record.partition_key == "key" and record.arrived_at.tzinfo and batch.stream == stream
            seen.append(int(record.data))
            if seen == [1, 2]:
                batch.checkpoint(record)
                raise OSError("the sink is away")
        if seen[-1] == 5:
            stop.set()

    leasekit.consume(memory, handler, stream=stream, start="oldest", stop=stop)
    assert seen == NUMBERS


def test_a_record_is_set_aside_with_its_own_error_and_the_rest_commit_once(postgres, stream):
    aside, stop = [], threading.Event()

    def handler(record, batch):
        with psycopg.connect(postgres.base) as connection:
            connection.execute(f"INSERT INTO {postgres.schema}.effects VALUES (%s)", [int(record.data)])
            postgres.store.checkpoint_in(connection, batch)
            if record.data == b"3":
                raise ValueError("bad")
        if record.data == b"5":
            stop.set()

    each = leasekit.each_record(
        handler, max_attempts=1, on_give_up=lambda it, error: aside.append((it.data, str(error)))
    )
    leasekit.consume(postgres.store, each, stream=stream, stop=stop)
    assert (postgres.effects(), aside) == ([1, 2, 4, 5], [(b"3", "bad")])


@in_loop
async def test_a_shard_gets_a_last_batch_to_flush_in(memory, stream):
    seen, lasts, stop = [], [], asyncio.Event()

    async def handler(shard):
        async for batch in shard:
            seen.extend(int(record.data) for record in batch.records)
            if seen == NUMBERS:
                stop.set()
            if batch.last:
                lasts.append(batch.last)
                await batch.checkpoint()

    options = {"stream": stream, "manual_checkpoints": True, "stop_on_error": True}
    await leasekit.aio.consume(memory, leasekit.each_shard(handler), stop=stop, **options)
    assert (seen, lasts) == (NUMBERS, ["windUp"])


def test_a_missing_stream_is_an_error(memory):
    with pytest.raises(leasekit.StreamError) as raised:
        leasekit.consume(memory, print, stream="missing")
    assert raised.value.kind == "missingStream"
