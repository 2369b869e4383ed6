"""Measure an implementation of the Knative Serving API from outside, and print the figures as a Markdown table.

Times drift between machines, so a figure stands beside a reference from the same run wherever one exists:
the same app with no platform. Run this on the node, since it calls pods directly and compares their clock
with its own. It needs kubectl, wrk, h2load, a public domain in config-domain and, for `fleet`,
allow-zero-initial-scale in config-autoscaler.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import time
import traceback
from pathlib import Path

import figures
import kubernetes
from bench import Bench
from scenarios import SCENARIOS
from traffic import RequestError


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:14} {scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"scenarios:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gateway", required=True, metavar="HOST:PORT", help="the public listener")
    parser.add_argument("--kourier", default="", metavar="HOST:PORT", help="Kourier's listener, for `ingress`")
    parser.add_argument("--image", required=True, help="the image of sleeper.rs")
    parser.add_argument(
        "--nginx", default="", metavar="IMAGE", help="an image that starts nginx, for `warm` and `strain`"
    )
    parser.add_argument("--runs", type=int, default=7, metavar="N", help="tries behind each median (default: 7)")
    parser.add_argument("--fleet", type=int, default=200, metavar="N", help="Services in `fleet` (default: 200)")
    parser.add_argument(
        "--components", type=int, default=1000, metavar="N", help="Services in `wasm_fleet` (default: 1000)"
    )
    parser.add_argument(
        "--system",
        action="append",
        default=["knative-serving"],
        metavar="NAMESPACE",
        help="a namespace whose memory counts, besides knative-serving",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every try of every figure here")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all; `wasm` is each `wasm_` one")
    options = parser.parse_intermixed_args()
    groups = {"wasm": [name for name in SCENARIOS if name.startswith("wasm_")]}
    options.scenarios = [name for word in options.scenarios or SCENARIOS for name in groups.get(word, [word])]
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario is called {', '.join(unknown)}; choose from {', '.join(SCENARIOS)}")
    if min(options.runs, options.fleet, options.components) < 1:
        parser.error("--runs, --fleet and --components must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    results: dict[str, list[kubernetes.Object]] = {name: [] for name in options.scenarios}
    failed = []
    with kubernetes.connect() as api, kubernetes.scratch_namespace(api) as namespace:
        endpoints = options.gateway, options.kourier, options.image, options.nginx
        bench = Bench(api, namespace, *endpoints, options.runs, options.fleet, options.system, options.components)
        # Pulls the image, so that no try pays for it.
        bench.start_bare_pod()
        print(figures.HEADER, flush=True)
        for name in options.scenarios:
            start = time.monotonic()
            try:
                bench.clear()
                for figure in SCENARIOS[name](bench):
                    print(figure.row(name), flush=True)
                    results[name].append(dataclasses.asdict(figure))
            # The other scenarios still run.
            except (RequestError, RuntimeError, OSError, subprocess.CalledProcessError):
                traceback.print_exc()
                failed.append(name)
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps(results, indent=2) + "\n")
    if failed:
        sys.exit(f"These scenarios failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
