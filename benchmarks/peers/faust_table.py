"""A Faust table of capped histories. It runs in freshrank's environment, which has Faust.

It prints `stored N` after every BURST events, once their changes are in the table's changelog. With REPEATS
`dropped`, a second table keeps each event under its id. It checks no field, and writes nothing to disk.
"""

import asyncio
import struct
import sys
import zlib

import msgspec

from freshrank.config import MAX_HISTORY

_ACTION = struct.Struct("<dII")


async def main(brokers: str, topic: str, partitions: str, burst: str, folder: str, repeats: str) -> None:
    import faust  # it parses the command line as it loads

    app = faust.App(
        f"{topic}-table",
        broker=[f"kafka://{address}" for address in brokers.split(",")],
        store="memory://",
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        broker_check_crcs=False,
        broker_max_poll_records=10_000,
        producer_acks=1,
        producer_max_batch_size=500_000,
        stream_buffer_maxsize=100_000,
        stream_processing_timeout=0,
        stream_recovery_delay=0,
        table_standby_replicas=0,
        topic_disable_leader=True,
        topic_partitions=int(partitions),
        web_enabled=False,
    )
    app.producer.buffer.max_messages = 100_000  # at its own 100, the stream keeps stopping for the changelog
    histories = app.Table("histories", default=bytes, key_type=bytes, value_type=bytes)
    events = app.Table("events", key_type=bytes, value_type=bytes) if repeats == "dropped" else None

    @app.agent(app.topic(topic))
    async def store(stream: faust.Stream) -> None:
        stored, each = 0, int(burst)
        async for message in stream:
            event = msgspec.json.decode(message)
            codes = zlib.crc32(event["item"].encode()), zlib.crc32(event["action"].encode())
            user = event["user"].encode()
            if events is not None:
                if (key := b"%s/%s" % (user, event["id"].encode())) in events:
                    continue
                events[key] = message
            histories[user] = (histories[user] + _ACTION.pack(event["time"], *codes))[
                -MAX_HISTORY * _ACTION.size :
            ]
            stored += 1
            if stored % each == 0:
                await app.producer.flush()
                print(f"stored {stored}.", flush=True)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    arguments, sys.argv[1:] = sys.argv[1:], []
    asyncio.run(main(*arguments))
