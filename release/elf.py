"""What an image needs to know about a Linux program: its architecture, and the libraries that it links."""

from __future__ import annotations

import platform
import re
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

# Go's names, which images use, by the header's e_machine.
ARCHITECTURES = {21: "ppc64le", 22: "s390x", 62: "amd64", 183: "arm64", 243: "riscv64"}
THIS_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
MAGIC_64_BIT = b"\x7fELF\x02"
PT_INTERP = 3


class ProgramError(Exception):
    pass


def is_elf(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(len(MAGIC_64_BIT)) == MAGIC_64_BIT


def inspect(program: Path) -> tuple[str, Path | None]:
    """Returns its architecture, and its loader if it is linked dynamically."""
    if not is_elf(program):
        raise ProgramError(f"{program} is not a program for 64-bit Linux")
    with program.open("rb") as content:
        header = content.read(64)
        order = "<" if header[5] == 1 else ">"
        machine, table, entry_size, count = struct.unpack_from(order + "18xH12xQ14xHH", header)
        content.seek(table)
        loader = None
        for kind, offset, size in [
            struct.unpack_from(order + "I4xQ16xQ", content.read(entry_size)) for _ in range(count)
        ]:
            if kind == PT_INTERP:
                content.seek(offset)
                loader = Path(content.read(size).rstrip(b"\0").decode())
    if machine not in ARCHITECTURES:
        raise ProgramError(f"{program} is for an unknown architecture, number {machine}")
    return ARCHITECTURES[machine], loader


def libraries(program: Path) -> list[Path]:
    architecture, loader = inspect(program)
    if loader is None:
        return []
    if architecture != THIS_ARCHITECTURE:
        raise ProgramError(f"{program} needs libraries for {architecture}; link it statically")
    # ldd leaves out the loader of a program that needs nothing else.
    return [loader, *ldd(program)]


def ldd(program: Path) -> list[Path]:
    """It may be a library too."""
    listed = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    if missing := re.findall(r"(\S+) => not found", listed):
        raise ProgramError(f"{program} needs {', '.join(missing)}, which this machine lacks")
    return list(map(Path, re.findall(r"(/\S+) \(0x", listed)))


def with_libraries(programs: Sequence[Path]) -> dict[str, Path]:
    """The files of an image that has these programs or scripts in /, by their paths there."""
    linked = [library for program in programs if is_elf(program) for library in libraries(program)]
    return {str(library.relative_to("/")): library for library in linked} | {file.name: file for file in programs}
