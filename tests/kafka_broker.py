"""A real, throwaway Apache Kafka broker on loopback, run from its Maven artifacts.

`python -m tests.kafka_broker` starts one by hand and prints its address; `--fetch` only downloads it.
"""

import argparse
import base64
import hashlib
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

POM = Path(__file__).with_name("kafka_pom.xml")
CACHE = Path(__file__).resolve().parent.parent / ".kafka"
OLDEST_JAVA = 17
START_SECONDS = 120

# The quick compiler and the serial collector start fastest and leave the cores to the tests.
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]

SERVER = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://127.0.0.1:{controller}
advertised.listeners={listeners}
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=8388608
# A topic that the product forgot to create must fail a test, not appear with default settings.
auto.create.topics.enable=false
"""

SCRAM = """\
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
"""

LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger=WARN, out
logger.server.name=kafka.server.KafkaRaftServer
logger.server.level=INFO
"""
STARTED = "Kafka Server started"


class MissingTool(RuntimeError):
    """This machine lacks a program that the broker needs."""


def check_java():
    if not shutil.which("java"):
        raise MissingTool(f"Kafka needs Java {OLDEST_JAVA} or later, and java is not on PATH")
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    if not version or int(version[1]) < OLDEST_JAVA:
        raise MissingTool(f"Kafka needs Java {OLDEST_JAVA} or later, and the java on PATH is not")


def fetch():
    """The folder of Kafka's jars, downloaded on the first call."""
    check_java()
    jars = CACHE / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    if jars.is_dir():
        return jars
    maven = shutil.which("mvn")
    if not maven:
        raise MissingTool("Kafka is downloaded with Maven, and mvn is not on PATH")
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        # Renamed only when whole, so an interrupted or concurrent download is never used.
        partial = Path(scratch, "jars")
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        _run([maven, "-B", "-q", "-f", POM, goal, "-DincludeScope=runtime", f"-DoutputDirectory={partial}"])
        try:
            partial.rename(jars)
        except OSError:
            if not jars.is_dir():
                raise
    return jars


class Broker:
    """An empty one-node cluster at `address`. Its data outlasts `stop`, until the `with` block ends.

    With `scram`, a user and a password, it also listens at `scram_address`, for that user alone.
    """

    def __init__(self, scram=None, started=True):
        self._scram, self._started, self._process = scram, started, None

    def __enter__(self):
        with ExitStack() as opened:
            self._prepare(Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="freshrank-kafka-"))))
            opened.callback(self.stop)
            if self._started:
                self.start()
            self._closer = opened.pop_all()
        return self

    def __exit__(self, *_):
        self._closer.close()

    def start(self):
        with self._log.open("w") as output:
            command = [*self._java, "kafka.Kafka", self._server]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        _wait_until_started(self._process, self._log)

    def stop(self):
        """As a crash would: an orderly shutdown would only cost seconds."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _prepare(self, folder):
        self._server, self._log, logging = (
            folder / "server.properties",
            folder / "log",
            folder / "log4j2.properties",
        )
        port, scram_port, controller = _free_ports(3)
        self.address, self.scram_address = f"127.0.0.1:{port}", f"127.0.0.1:{scram_port}"
        listeners, more, users = f"PLAINTEXT://{self.address}", "", []
        if self._scram:
            listeners, more = f"{listeners},SASL_PLAINTEXT://{self.scram_address}", SCRAM
            users = ["--add-scram", "SCRAM-SHA-512=[name={},password={}]".format(*self._scram)]
        data = (folder / "data").as_posix()
        self._server.write_text(SERVER.format(listeners=listeners, controller=controller, data=data) + more)
        logging.write_text(LOGGING)
        properties = [f"-Dlog4j2.configurationFile={logging}", f"-Djava.io.tmpdir={folder}"]
        self._java = [*JAVA, *properties, "-cp", fetch() / "*"]
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["format", f"--cluster-id={cluster}", "-c", self._server, *users]
        _run([*self._java, "kafka.tools.StorageTool", *arguments])


@contextmanager
def broker():
    """Runs an empty one-node cluster and yields its `127.0.0.1:PORT`."""
    with Broker() as running:
        yield running.address


def _run(command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}")


def _free_ports(count):
    with ExitStack() as opened:
        servers = [opened.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _wait_until_started(process, log):
    deadline = time.monotonic() + START_SECONDS
    while STARTED not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-4000:]}")
        time.sleep(0.1)


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker until interrupted.")
    parser.add_argument("--fetch", action="store_true", help="download Kafka, print its folder and stop")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.fetch:
            print(fetch())
            return
        with suppress(KeyboardInterrupt), broker() as address:
            print(address, flush=True)
            while True:
                time.sleep(3600)
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
