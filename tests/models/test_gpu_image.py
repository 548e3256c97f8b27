"""The GPU image's files. No image is built."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.compose import compose_client

ROOT = Path(__file__).resolve().parents[2]


def requirements(device):
    """What the Dockerfile's own command lists."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    command = re.search(r"^RUN python (.*?) > requirements.txt", text, re.M)[1]
    env = os.environ | {
        "DEVICE": device or re.search(r"^ARG DEVICE=(.*)", text, re.M)[1],
        "PYTHON": sys.executable,
    }
    listed = subprocess.check_output(f'"$PYTHON" {command}', shell=True, cwd=ROOT, env=env, text=True)
    return {re.match(r"[\w-]+", line)[0] for line in listed.splitlines()}


def test_the_override_gives_the_learner_and_the_worker_a_gpu_and_only_one_faiss():
    files = "-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml"
    output = subprocess.check_output([*compose_client(), *files, "config", "--format", "json"], cwd=ROOT)
    services, usual = json.loads(output)["services"], requirements(None)
    for service in services["learner"], services["worker"]:
        assert (
            service["environment"]["FRESHRANK_DEVICE"] == "cuda"
            and service["environment"]["FRESHRANK_BROKERS"]
        )
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert service["build"]["context"] == str(ROOT)
        installed = requirements(service["build"]["args"]["DEVICE"])
        assert (installed - usual, usual - installed) == ({"faiss-gpu"}, {"faiss-cpu"})
    assert "FRESHRANK_DEVICE" not in services["queries"]["environment"]
