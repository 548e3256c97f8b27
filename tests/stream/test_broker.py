from uuid import uuid4

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic


def test_a_consumer_group_reads_what_was_produced(brokers):
    topic, client = f"broker-{uuid4().hex}", {"bootstrap.servers": brokers}
    admin = AdminClient(client)
    admin.create_topics([NewTopic(topic, num_partitions=1)])[topic].result(30)
    sent = [b"one", b"two", b"three"]
    producer = Producer(client)
    for value in sent:
        producer.produce(topic, value)
    assert producer.flush(30) == 0

    consumer = Consumer({**client, "group.id": topic, "auto.offset.reset": "earliest"})
    try:
        consumer.subscribe([topic])
        assert [message.value() for message in consumer.consume(len(sent), 30)] == sent
    finally:
        consumer.close()
