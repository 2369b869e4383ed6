#!/usr/bin/env -S python3 -B
"""Prints the software bill of materials of ebb's Linux programs, as CycloneDX JSON.

It lists the crates that are linked into them and into the components that they embed. A scan of Cargo.lock would also
list what only the tests and other systems use, and a scan of the image finds no crates.
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LINUX = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"]

Crate = tuple[str, str]


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def embedded_packages() -> list[str]:
    """Those that build scripts give to host/bundle."""
    scripts = [script.read_text() for script in ROOT.glob("host/*/build.rs")]
    return sorted({name for text in scripts if "ebb_bundle" in text for name in re.findall(r'"(ebb-[\w-]+)"', text)})


def licenses_of_linked_crates(packages: list[str], targets: list[str]) -> dict[Crate, str]:
    chosen = [*(f"--package={package}" for package in packages), *(f"--target={target}" for target in targets)]
    tree = output(
        "cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}|{l}|", *chosen
    )
    return {
        (name, version): license
        for name, version, license in re.findall(r"^(\S+) v([^ |]+).*\|(.*)\|", tree, re.MULTILINE)
    }


def component(crate: Crate, license: str, checksum: str | None) -> dict[str, Any]:
    name, version = crate
    described: dict[str, Any] = {"type": "library", "bom-ref": f"{name}@{version}", "name": name, "version": version}
    if license:
        # Older crates write MIT/Apache-2.0.
        described["licenses"] = [{"expression": re.sub(r"\s*/\s*", " OR ", license)}]
    # The workspace's own crates have no checksum, and are in no registry.
    if checksum:
        described["purl"] = f"pkg:cargo/{name}@{version.replace('+', '%2B')}"
        described["hashes"] = [{"alg": "SHA-256", "content": checksum}]
    return described


def runtime_libraries() -> list[dict[str, str]]:
    """Static linking copies these from the machine that compiles."""
    versions = {"glibc": output("getconf", "GNU_LIBC_VERSION"), "rust-std": output("rustc", "--version")}
    return [{"type": "library", "name": name, "version": words.split()[1]} for name, words in versions.items()]


def main() -> None:
    locked = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    checksums = {(package["name"], package["version"]): package.get("checksum") for package in locked}
    crates = licenses_of_linked_crates(["ebb", "ebb-launcher", "ebb-pod"], LINUX)
    crates |= licenses_of_linked_crates(embedded_packages(), ["wasm32-wasip2"])
    components = [component(crate, license, checksums[crate]) for crate, license in sorted(crates.items())]
    bill = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": {"type": "application", "name": "ebb", "version": output(ROOT / "release/version")}},
        "components": components + runtime_libraries(),
    }
    print(json.dumps(bill, indent=2))


if __name__ == "__main__":
    main()
