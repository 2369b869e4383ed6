#!/usr/bin/env -S python3 -B
"""Starts the programs of a release, under QEMU if they are for another architecture. Needs openssl and qemu-user.

    smoke_test.py FOLDER...

`ebb up` must serve examples/hello.yaml, and ebb-pod must probe that Service and start TLS with its controller.
ebb-launcher must run a command.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import elf

ROOT = Path(__file__).resolve().parent.parent
EMULATORS = {"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}
HOST = "hello.default.localhost"
# Compiling a component under emulation is slow.
TIMEOUT_SECONDS = 600
TLS_HANDSHAKE = b"\x16"


def command(program: Path) -> list[str]:
    architecture, _ = elf.inspect(program)
    return [str(program)] if architecture == elf.THIS_ARCHITECTURE else [EMULATORS[architecture], str(program)]


class Process:
    def __init__(self, child: subprocess.Popen[bytes], log: Path) -> None:
        self.child, self.log = child, log

    def until(self, goal: str, attempt: Callable[[], str | None]) -> str:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (answer := attempt()) is None:
            if self.child.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"error: {self.log.stem} did not {goal}. It printed:\n{self.log.read_text()}")
            time.sleep(0.2)
        return answer


@contextmanager
def start(program: Path, arguments: list[str], variables: dict[str, str], work: Path) -> Iterator[Process]:
    log = work / f"{program.name}.log"
    with log.open("w") as output:
        child = subprocess.Popen(command(program) + arguments, env=os.environ | variables, stdout=output, stderr=output)
    try:
        yield Process(child, log)
    finally:
        child.kill()
        child.wait()


def get(port: int, path: str) -> str | None:
    """The body, if the status is 200."""
    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET", path, headers={"Host": HOST})
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None
    except OSError:
        return None
    finally:
        connection.close()


def helper_variables(controller_port: int, own_port: int, app_port: int, work: Path) -> dict[str, str]:
    """What the controller would put in the pod."""
    key, certificate = work / "key.pem", work / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(
        [*request, "-subj", "/CN=helper", "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    action = {"type": "http", "path": "/", "headers": [["Host", HOST]], "h2c": False}
    probe = {"action": action, "port": app_port, "initialDelaySeconds": 0, "periodSeconds": 1}
    probe |= {"timeoutSeconds": 60, "successThreshold": 1, "failureThreshold": 3}
    settings = {"controller": f"127.0.0.1:{controller_port}", "namespace": "default", "revisionUid": "hello"}
    ports = {"ownPort": own_port, "appPort": app_port}
    return {
        "EBB_POD_SETTINGS": json.dumps({**settings, **ports, "probe": probe, "announce": True, "hooks": 1}),
        "EBB_POD_NAME": "hello",
        "EBB_POD_IP": "127.0.0.1",
        "EBB_POD_CERTIFICATE": certificate.read_text(),
        "EBB_POD_KEY": key.read_text(),
        "EBB_POD_ROOTS": certificate.read_text(),
    }


def check_helper(program: Path, app_port: int, work: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as controller:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            own_port = unused.getsockname()[1]
        with start(
            program, [], helper_variables(controller.getsockname()[1], own_port, app_port, work), work
        ) as helper:
            helper.until("find the app ready", lambda: get(own_port, "/ready"))
            controller.settimeout(TIMEOUT_SECONDS)
            with controller.accept()[0] as link:
                if link.recv(1) != TLS_HANDSHAKE:
                    sys.exit("error: ebb-pod did not start TLS with its controller")


def check_launcher(program: Path, work: Path) -> None:
    config = json.dumps({"socket": str(work / "none"), "container": "app", "graceSeconds": 1})
    launch = [*command(program), "run", config, "sh", "-c", "exit 7"]
    if (code := subprocess.run(launch, check=False, timeout=TIMEOUT_SECONDS).returncode) != 7:
        sys.exit(f"error: ebb-launcher exited with {code}, and its command with 7")


def check(folder: Path, work: Path) -> None:
    version = subprocess.check_output([*command(folder / "ebb"), "--version"], text=True).strip()
    arguments = ["up", "--port=0", f"--data-dir={work}/data", "-f", str(ROOT / "examples/hello.yaml")]
    # A socket that nothing serves keeps ebb away from this machine's container engine.
    with start(folder / "ebb", arguments, {"DOCKER_HOST": f"unix://{work}/none"}, work) as up:
        ready = rf"ready at http://{HOST}:(\d+)\n"
        port = int(up.until("get ready", lambda: next(iter(re.findall(ready, up.log.read_text())), None)))
        greeting = up.until("answer", lambda: get(port, "/")).strip()
        check_helper(folder / "ebb-pod", port, work)
    check_launcher(folder / "ebb-launcher", work)
    print(f"{folder}: {version} answers {greeting!r}, and ebb-pod finds it ready")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for folder in sys.argv[1:]:
        with TemporaryDirectory() as work:
            try:
                check(Path(folder), Path(work))
            except (elf.ProgramError, OSError, subprocess.CalledProcessError) as error:
                sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
