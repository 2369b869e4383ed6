"""A real OCI registry on loopback."""

import json
import re
import subprocess
import unittest
from pathlib import Path


def start_registry(test: unittest.TestCase, folder: Path) -> tuple[str, subprocess.Popen[bytes]]:
    """Returns its HOST:PORT and its process, which ends with the test."""
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    config, log = folder / "registry.json", folder / "registry.log"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
    with log.open("w") as output:
        server = subprocess.Popen(["docker-registry", "serve", config], stdout=output, stderr=output)
    test.addCleanup(server.wait)
    test.addCleanup(server.terminate)
    while not (listening := re.search(r"listening on ([\d.:]+)", log.read_text())):
        with test.assertRaises(subprocess.TimeoutExpired, msg=log.read_text()):
            server.wait(0.05)
    return listening[1], server
