"""Stand-ins for ebb's programs, and a way to run the scripts of release/."""

import os
import struct
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MACHINES = {"amd64": 62, "arm64": 183}


def elf_header(architecture: str, is_dynamic: bool = False) -> bytes:
    """With one segment, which is the loader's name in a dynamic program."""
    header = struct.pack("<6s12xH12xQ14xHH6x", b"\x7fELF\x02\x01", MACHINES[architecture], 64, 56, 1)
    return header + struct.pack("<I52x", 3 if is_dynamic else 1)


def write_programs(folder: Path, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("ebb", "ebb-launcher", "ebb-pod"):
        (folder / name).write_bytes(content + name.encode())
    return folder


def run(*command: str | Path, cwd: Path = ROOT, **variables: str) -> str:
    """Returns the output. A failure raises RuntimeError, with what the command complained of."""
    done = subprocess.run(command, check=False, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr}")
    return done.stdout.strip()
