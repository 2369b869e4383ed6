"""Publishes a release to a registry on loopback, and runs the manual's commands on it.

EBB_BINARY names a built ebb, which prints the manifests. The image and the archives hold stand-ins.
"""

import json
import os
import re
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from loopback_registry import start_registry
from programs import MACHINES, ROOT, elf_header, run, write_programs

VERSION = run(ROOT / "release/version")


def commands_of(heading: str) -> str:
    section = (ROOT / "docs/releases.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))


class PublishTest(unittest.TestCase):
    def setUp(self) -> None:
        self.target = Path(self.enterContext(TemporaryDirectory()))
        self.registry, _ = start_registry(self, self.target)
        # With the registry as their proxy, the tools reach nothing but loopback.
        self.variables = {"COSIGN_PASSWORD": "test", "HTTPS_PROXY": f"http://{self.registry}", "NO_PROXY": ""}
        self.tool("cosign", "generate-key-pair")
        (self.target / "release").mkdir()
        (self.target / "release/ebb").symlink_to(Path(os.environ["EBB_BINARY"]).resolve())

    def tool(self, *command: str | Path, folder: str = ".") -> str:
        return run(*command, cwd=self.target / folder, **self.variables)

    def build(self, content: bytes) -> str:
        folders = [write_programs(self.target / name, elf_header(name) + content) for name in MACHINES]
        for folder, cpu in zip(folders, ["x86_64", "aarch64"], strict=True):
            self.tool(ROOT / "release/pack", "dist", folder / "ebb", f"{cpu}-unknown-linux-gnu")
        return self.tool(ROOT / "release/image.py", "image", *folders)

    def publish(self) -> None:
        self.tool(ROOT / "release/publish", ".", self.registry, "cosign.key")

    def follow(self, heading: str, folder: str, digest: str = "") -> str:
        commands = commands_of(heading).replace("registry.example.com", self.registry).replace("0.1.0", VERSION)
        return self.tool("sh", "-ec", commands.replace("sha256:DIGEST", digest), folder=folder)

    def digest_of(self, tag: str) -> str:
        image = f"docker://{self.registry}/ebb:{tag}"
        return self.tool("skopeo", "inspect", "--tls-verify=false", "--format={{.Digest}}", image)

    def test_release_passes_the_manuals_checks_and_cannot_be_replaced(self) -> None:
        digest, downloads = self.build(b""), self.target / "downloads"
        self.publish()
        checked = self.follow("Verify a release", "downloads")
        for name in ["-x86_64-unknown-linux-gnu.tar.gz", "-aarch64-unknown-linux-gnu.tar.gz", ".tgz", ".cdx.json"]:
            self.assertIn(f"ebb-{VERSION}{name}: OK", checked)
        self.assertEqual(self.digest_of(VERSION if "-" in VERSION else VERSION.rpartition(".")[0]), digest)

        chart = [f"oci://{self.registry}/charts/ebb", f"--version={VERSION}", "--plain-http"]
        rendered = self.tool("helm", "template", "ebb", *chart, "--namespace=knative-serving")
        for manifests in [rendered, (downloads / "ebb.yaml").read_text()]:
            self.assertTrue(re.search(rf"image:\W+{self.registry}/ebb\S*@{digest}", manifests))
        other = self.tool("helm", "template", "ebb", *chart, "--namespace=knative-serving", "--set=image.tag=other")
        self.assertIn(f"{self.registry}/ebb:other", other)
        self.assertNotIn(digest, other)
        crates = {
            part["name"] for part in json.loads((downloads / f"ebb-{VERSION}.cdx.json").read_text())["components"]
        }
        self.assertLessEqual({"wasmtime", "rustls", "ebb-pod", "ebb-tekton", "ebb-kpa", "glibc"}, crates)
        self.assertFalse({"proptest", "ebb-testing", "windows-sys"} & crates)

        (downloads / "ebb.yaml").write_text("changed")
        with self.assertRaisesRegex(RuntimeError, "did NOT match"):
            self.follow("Verify a release", "downloads")

        self.publish()
        self.build(b"another")
        with self.assertRaisesRegex(RuntimeError, "is already published"):
            self.publish()
        self.assertEqual(self.digest_of(VERSION), digest)

    def test_own_image_verifies_only_once_it_is_signed(self) -> None:
        image = f"{self.registry}/ebb:{VERSION}"
        self.build(b"")
        digest = self.tool(ROOT / "release/push", "image", image)
        verify = ["cosign", "verify", "--key=cosign.pub", "--private-infrastructure", image]
        with self.assertRaisesRegex(RuntimeError, "no signatures found"):
            self.tool(*verify)
        self.follow("Sign an image of your own", ".", digest)
        self.assertIn(digest, self.tool(*verify))
