import os
import shutil
import subprocess

import pytest


def compose_client():
    for client in ["docker", "compose"], ["docker-compose"]:
        if (
            shutil.which(client[0])
            and not subprocess.run([*client, "version"], capture_output=True).returncode
        ):
            return client
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("docker compose is not on PATH")
