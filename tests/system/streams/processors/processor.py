"""A processor on amazon_kclpy. It appends its records to the file $DELIVERIES, and checkpoints each batch."""

import os

from amazon_kclpy import kcl
from amazon_kclpy.v3 import processor


class Appender(processor.RecordProcessorBase):
    def initialize(self, start):
        self.file = os.open(os.environ["DELIVERIES"], os.O_WRONLY | os.O_APPEND)
        print("reading", start.shard_id, "from", start.sequence_number, flush=True)

    def process_records(self, batch):
        os.write(self.file, "".join('{"data":"%s"}\n' % record.data for record in batch.records).encode())
        last = batch.records[-1]
        batch.checkpointer.checkpoint(last.sequence_number, last.sub_sequence_number)

    def shard_ended(self, end):
        end.checkpointer.checkpoint()

    def shutdown_requested(self, shutdown):
        shutdown.checkpointer.checkpoint()

    def lease_lost(self, _):
        pass


kcl.KCLProcess(Appender()).run()
