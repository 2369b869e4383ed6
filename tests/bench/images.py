"""The images that scenarios make, such as the static binary, Python app and Node app of `standby`. Each has /sleeper."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
RELEASE = HERE.parent.parent / "release"
sys.path.insert(0, str(RELEASE))

import elf
import oci


@dataclass(frozen=True)
class App:
    name: str
    image: str
    command: list[str]
    """The image's entry point."""


def programs() -> Path:
    """The folder of the build that is measured."""
    return Path(os.environ["EBB_BINARY"]).parent


def push(name: str, files: dict[str, Path], command: list[str]) -> App:
    repository = f"{os.environ['CLUSTER_REGISTRY']}/bench-{name.lower()}"
    image = oci.Image(elf.THIS_ARCHITECTURE, {**files, "sleeper": programs() / "sleeper"}, command)
    with TemporaryDirectory() as folder:
        layout = oci.Layout(Path(folder))
        manifest = layout.add_image(image, compress=False)
        layout.finish(manifest, loaded=manifest)
        digest = subprocess.check_output([RELEASE / "push", folder, f"{repository}:latest"], text=True).strip()
    return App(name, f"{repository}@{digest}", command)


def with_libraries(program: Path, name: str) -> dict[str, Path]:
    """The files of an image that has the program as /NAME."""
    files = elf.with_libraries([program])
    return {name: files.pop(program.name), **files}


def interpreted(name: str, interpreter: str, script: str, library: str | None = None) -> App:
    """What `make bench` has installed goes in /opt, and the system's libraries that it links keep their paths."""
    prefix = (programs().parent / "bench-runtimes").resolve()
    own = [prefix / "bin" / interpreter]
    if library:
        own += [file for file in prefix.glob(library) if file.is_file() and "site-packages" not in file.parts]
    linked = {Path(os.path.normpath(found)) for found in elf.libraries(own[0])}
    for module in (file for file in own if file.parent.name == "lib-dynload"):
        linked |= {Path(os.path.normpath(found)) for found in elf.ldd(module)}
    files = {
        str("opt" / file.relative_to(prefix) if file.is_relative_to(prefix) else file.relative_to("/")): file
        for file in {*own, *linked}
    }
    return push(name, {**files, script: HERE / "apps" / script}, [f"/opt/bin/{interpreter}", f"/{script}"])


def push_apps() -> list[App]:
    return [
        push("static", {}, ["/sleeper"]),
        interpreted("Python", "python3", "server.py", "lib/python3.13/**/*"),
        interpreted("Node", "node", "server.js"),
    ]
