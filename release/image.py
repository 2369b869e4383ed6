#!/usr/bin/env -S python3 -B
"""Makes ebb's image from its compiled programs, with no base image and no container engine, and prints its digest.

The labels take the commit from EBB_COMMIT, and the time from SOURCE_DATE_EPOCH, or both from Git. EBB_SOURCE_URL is the
address of the repository.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import elf
import oci

ROOT = Path(__file__).resolve().parent.parent
LAUNCHER = "ebb-launcher"
PROGRAMS = ("ebb", LAUNCHER, "ebb-pod")


def from_commit(variable: str, placeholder: str) -> str:
    """The variable, or else that placeholder of `git log`. Empty if there is neither."""
    # Unpacked sources may lie inside another repository.
    if os.environ.get(variable) or not (ROOT / ".git").exists():
        return os.environ.get(variable, "")
    log = ["git", "-C", str(ROOT), "log", "-1", "--no-show-signature", f"--format={placeholder}"]
    return subprocess.run(log, check=False, stdout=subprocess.PIPE, text=True).stdout.strip()


def labels(created: int) -> dict[str, str]:
    values = {
        "title": "ebb",
        "description": "A serverless platform that serves the Knative Serving API",
        "licenses": "Apache-2.0",
        "version": subprocess.check_output([ROOT / "release/version"], text=True).strip(),
        "revision": from_commit("EBB_COMMIT", "%H"),
        "source": os.environ.get("EBB_SOURCE_URL", ""),
        "created": oci.timestamp(created),
    }
    return {f"org.opencontainers.image.{key}": value for key, value in values.items() if value}


def programs_by_architecture(folders: list[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for folder in folders:
        programs = [folder / name for name in PROGRAMS]
        architecture, *others = sorted({elf.inspect(program)[0] for program in programs})
        if others:
            raise elf.ProgramError(f"{folder} mixes programs for {architecture} and {others[0]}")
        if elf.inspect(folder / LAUNCHER)[1]:
            raise elf.ProgramError(f"{folder / LAUNCHER} runs in apps' images; link it statically")
        if found.setdefault(architecture, programs) != programs:
            raise elf.ProgramError(f"{found[architecture][0].parent} and {folder} are both for {architecture}")
    return found


def build(output: Path, folders: list[Path], compress: bool) -> str:
    created = int(from_commit("SOURCE_DATE_EPOCH", "%ct") or 0)
    described = labels(created)
    images = [
        oci.Image(architecture, elf.with_libraries(programs), ["/ebb"], described, created)
        for architecture, programs in sorted(programs_by_architecture(folders).items())
    ]
    layout = oci.Layout(output)
    manifests = {image.architecture: layout.add_image(image, compress) for image in images}
    index = layout.add_index(list(manifests.values()), described)
    layout.finish(index, loaded=manifests.get(elf.THIS_ARCHITECTURE, manifests[images[0].architecture]))
    return str(index["digest"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uncompressed", action="store_true", help="for a debug build, which takes long to compress")
    parser.add_argument("output", type=Path, help="the folder to write, as an OCI image layout")
    parser.add_argument("folders", type=Path, nargs="+", help="for each architecture, a folder with the programs")
    arguments = parser.parse_args()
    try:
        print(build(arguments.output, arguments.folders, compress=not arguments.uncompressed))
    except (elf.ProgramError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
