"""The image's recipe, read back with skopeo."""

import json
import os
import platform
import tarfile
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import MACHINES, ROOT, elf_header, run, write_programs


class ImageTest(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(self.enterContext(TemporaryDirectory()))
        self.image = self.work / "image"
        self.folders = [write_programs(self.work / name, elf_header(name)) for name in MACHINES]

    def build(self, *folders: Path) -> str:
        return run(ROOT / "release/image.py", self.image, *folders, EBB_COMMIT="abc", SOURCE_DATE_EPOCH="86400")

    def test_each_architecture_gets_its_programs_and_the_labels(self) -> None:
        self.build(*self.folders)
        for folder in self.folders:
            copy = self.work / f"{folder.name}-copy"
            run("skopeo", "--override-arch", folder.name, "copy", f"oci:{self.image}", f"dir:{copy}")
            config = json.loads(run("skopeo", "inspect", "--config", f"dir:{copy}"))
            settings = config["config"]
            self.assertEqual((config["architecture"], config["created"]), (folder.name, "1970-01-02T00:00:00Z"))
            self.assertEqual((settings["Entrypoint"], settings["User"]), (["/ebb"], "65532:65532"))
            self.assertEqual(settings["Labels"]["org.opencontainers.image.revision"], "abc")
            self.assertRegex(settings["Labels"]["org.opencontainers.image.version"], r"^\d+\.\d+\.\d+")
            [layer] = json.loads((copy / "manifest.json").read_text())["layers"]
            with tarfile.open(copy / layer["digest"].removeprefix("sha256:")) as tar:
                expected = [(name, 0o755) for name in ("ebb", "ebb-launcher", "ebb-pod")]
                self.assertEqual([(file.name, file.mode) for file in tar], expected)
                program = tar.extractfile("ebb-pod")
                self.assertEqual(program and program.read(), (folder / "ebb-pod").read_bytes())

    def test_digest_depends_only_on_the_content(self) -> None:
        first = self.build(*self.folders)
        os.utime(self.folders[0] / "ebb", (1, 1))
        (self.folders[0] / "ebb").chmod(0o700)
        self.assertEqual(self.build(*reversed(self.folders)), first)
        write_programs(self.folders[1], elf_header("arm64") + b"changed")
        self.assertNotEqual(self.build(*self.folders), first)

    def test_docker_can_read_it_as_an_archive(self) -> None:
        self.build(self.folders[1])
        archive = self.work / "image.tar"
        run("tar", "-cf", archive, "-C", self.image, "manifest.json", "blobs")
        config = run("skopeo", "inspect", "--config", f"docker-archive:{archive}:localhost/ebb:build")
        self.assertEqual(json.loads(config)["architecture"], "arm64")

    def test_programs_that_would_not_start_are_refused(self) -> None:
        other = "amd64" if platform.machine() == "aarch64" else "arm64"
        mixed = write_programs(self.work / "mixed", elf_header("amd64"))
        (mixed / "ebb-pod").write_bytes(elf_header("arm64"))
        for folders, cause in [
            ([write_programs(self.work / "mac", b"\xcf\xfa\xed\xfe")], "is not a program for 64-bit Linux"),
            ([write_programs(self.work / "dynamic", elf_header(other, is_dynamic=True))], "link it statically"),
            ([mixed], "mixes programs for amd64 and arm64"),
            ([self.folders[0], write_programs(self.work / "again", elf_header("amd64"))], "are both for amd64"),
        ]:
            with self.assertRaisesRegex(RuntimeError, cause):
                self.build(*folders)

    def test_folder_with_other_files_is_not_replaced(self) -> None:
        write_programs(self.image, b"precious")
        with self.assertRaisesRegex(RuntimeError, "holds no image"):
            self.build(*self.folders)
        self.assertTrue((self.image / "ebb").exists())
