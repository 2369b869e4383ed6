"""Signs plugins with cosign and the manual's commands, and sees which of them `ebb up` runs.

EBB_BINARY names a built ebb.
"""

import json
import os
import re
import subprocess
import time
import unittest
import urllib.request
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loopback_registry import start_registry
from programs import ROOT, run

POLICY = (ROOT / "host/sandbox/tests/fixtures/0.1.0/autoscaler.wasm").read_bytes()
# The two versions differ in the reason that they give.
FIRST, SECOND = "to spare", "in stock"
SIGN = re.findall(
    r"^cosign sign .*--use-signing-config=false.*$", (ROOT / "docs/signing.md").read_text(), re.MULTILINE
)[0]


class SignedPluginsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(TemporaryDirectory()))
        self.registry, self.registry_process = start_registry(self, self.folder)
        self.image = f"{self.registry}/team/headroom:v1"
        self.binary = Path(os.environ["EBB_BINARY"]).resolve()
        self.variables = {
            "EBB_DATA_DIR": str(self.folder / "data"),
            "KUBECONFIG": str(self.folder / "data/kubeconfig"),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        self.start_ebb()

    def start_ebb(self) -> None:
        log = self.folder / "ebb.log"
        with log.open("w") as output:
            command = [str(self.binary), "up", "--port=0"]
            self.up = subprocess.Popen(command, env=os.environ | self.variables, stdout=output, stderr=output)
        self.addCleanup(self.up.wait)
        self.addCleanup(self.up.kill)
        self.address = self.until(log.read_text, "ebb is up at ").split("ebb is up at ")[1].split(". ")[0]

    def restart_ebb(self) -> None:
        self.up.kill()
        self.up.wait()
        self.start_ebb()

    def until(self, read: Callable[[], str], part: str) -> str:
        deadline = time.monotonic() + 180
        while part not in (text := read()):
            self.assertTrue(self.up.poll() is None and time.monotonic() < deadline, f"no {part!r} in {text}")
            time.sleep(0.1)
        return text

    def ebb(self, *arguments: str) -> str:
        return run(self.binary, *arguments, cwd=self.folder, **self.variables)

    def cosign(self, command: str) -> None:
        # With the registry as its proxy, cosign reaches nothing but loopback.
        proxy = {"HTTPS_PROXY": f"http://{self.registry}", "NO_PROXY": ""}
        run("sh", "-ec", command, cwd=self.folder, COSIGN_PASSWORD="test", **proxy)

    def sign(self, reference: str, key: str, flags: str = "") -> None:
        self.cosign(f"{SIGN.rpartition(' ')[0].replace('cosign.key', f'{key}.key')} {flags} {reference}")

    def push(self, version: str) -> dict[str, str]:
        (self.folder / "headroom.wasm").write_bytes(POLICY.replace(FIRST.encode(), version.encode()))
        return dict(json.loads(self.ebb("plugin", "push", "headroom.wasm", self.image, "--output=json")))

    def apply(self, version: str, kind: str, metadata: dict[str, Any], **fields: object) -> None:
        manifest = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        (self.folder / "manifest.json").write_text(json.dumps(manifest))
        self.ebb("apply", "-f", "manifest.json")

    def name_key(self, key: str) -> None:
        metadata = {"name": "config-plugin-keys", "namespace": "knative-serving"}
        self.apply("v1", "ConfigMap", metadata, data={key: (self.folder / f"{key}.pub").read_text()})

    def apply_plugin(self) -> None:
        self.apply("ebb.dev/v1alpha1", "Plugin", {"name": "headroom"}, spec={"source": {"image": self.image}})

    def apply_service(self, spare: int) -> None:
        annotations = {"autoscaling.ebb.dev/class": "headroom", "autoscaling.ebb.dev/spare": str(spare)}
        pod = {"runtimeClassName": "wasm", "containers": [{"image": "bundled://hello"}]}
        metadata = {"name": "hello", "annotations": annotations}
        self.apply("serving.knative.dev/v1", "Service", metadata, spec={"template": {"spec": pod}})

    def listed(self) -> str:
        return next(line for line in self.ebb("plugin", "list").splitlines() if line.startswith("headroom "))

    def status_under_load(self) -> str:
        request = urllib.request.Request(f"http://{self.address}", headers={"Host": "hello.default.localhost"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            self.assertEqual(response.status, 200)
        return self.ebb("status", "--output=json")

    def assert_decides(self, version: str, spare: int) -> None:
        """`spare` is new each time, so that no earlier decision can pass."""
        self.apply_service(spare)
        self.until(self.status_under_load, f"{spare} {version}")

    def test_only_what_a_named_key_has_signed_decides(self) -> None:
        for key in ["team", "other"]:
            self.cosign(f"cosign generate-key-pair --output-key-prefix {key}")
        self.name_key("team")
        first = self.push(FIRST)
        with self.assertRaisesRegex(RuntimeError, f"{first['reference']} is not signed"):
            self.apply_plugin()
        self.sign(first["reference"], "other")
        with self.assertRaisesRegex(RuntimeError, r"is signed, but not by a key of config-plugin-keys \(team\)"):
            self.apply_plugin()
        # Nothing is applied after the signing.
        self.sign(first["reference"], "team")
        self.until(self.listed, first["digest"][:19])
        self.assertRegex(self.listed(), r" team +ready$")
        self.assert_decides(FIRST, spare=2)

        second = self.push(SECOND)
        with self.assertRaisesRegex(RuntimeError, f"stays in use: {second['reference']} is not signed"):
            self.apply_plugin()
        self.assert_decides(FIRST, spare=3)
        self.restart_ebb()
        self.assert_decides(FIRST, spare=4)

        self.sign(second["reference"], "team", "--new-bundle-format=false")
        self.apply_plugin()
        self.assert_decides(SECOND, spare=5)

        self.registry_process.terminate()
        self.registry_process.wait()
        self.restart_ebb()
        self.assert_decides(SECOND, spare=6)
        self.name_key("other")
        self.until(self.listed, "The version from before is not allowed")
        self.until(self.status_under_load, "it has not loaded")
