"""Starts, tests, builds, runs and simulates policies in every language, which must all behave alike."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

EBB = str(Path(os.environ["EBB_BINARY"]).resolve())
PROBE = Path(__file__).parent / "probe"
TESTS = {"rust": "cargo test", "python": "python3 -m unittest", "typescript": "npm test", "go": "go test"}
SOURCES = {"python": "policy.py", "typescript": "policy.ts", "go": "policy.go"}
ROOT = tempfile.TemporaryDirectory()
unittest.addModuleCleanup(ROOT.cleanup)


def attempt(folder, command):
    words = [EBB if word == "ebb" else word for word in command.split()]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)


def run(folder, command):
    result = attempt(folder, command)
    assert result.returncode == 0, f"{command} in {folder.name}:\n{result.stdout}{result.stderr}"
    return result.stdout


def scaffold(language, name, template="headroom"):
    parent = Path(ROOT.name, language)
    parent.mkdir(exist_ok=True)
    run(parent, f"ebb plugin new autoscaler {name} --lang {language} --template {template}")
    if language == "typescript":
        run(parent / name, "npm install")
    return parent / name


@functools.cache
def built(language, name):
    if name == "probe":
        folder = scaffold(language, name)
        for test in folder.glob("*test*"):
            test.unlink()
        for file in (SOURCES[language], "input.yaml"):
            shutil.copy(PROBE / file, folder)
    else:
        folder = scaffold(language, name, template=name)
        run(folder, TESTS[language])
    run(folder, "ebb plugin build")
    return folder


def call(language, name, settings=""):
    flags = "".join(f" --set {setting}" for setting in settings.split())
    return attempt(built(language, name), f"ebb plugin run {name}.wasm input.yaml -o json{flags}")


class TemplateTest(unittest.TestCase):
    def assert_alike(self, answer):
        """Return what `answer` gives for Rust, which it must give for every language."""
        expected = answer("rust")
        for language in SOURCES:
            self.assertEqual(answer(language), expected, language)
        return expected

    def test_good_parameters_give_the_same_decision(self):
        for name, settings, pods in [
            ("headroom", "", 4),
            ("headroom", "per-pod=.5e1 spare=+3", 6),
            ("latency", "", 4),
            ("latency", "p95=0.5s500000us margin=0 hold=1h", 3),
        ]:
            # Each language spells the numbers in the state in its own way.
            def decision(language, name=name, settings=settings):
                result = call(language, name, settings)
                self.assertEqual(result.returncode, 0, result.stderr)
                return {**json.loads(result.stdout), "state": None}

            with self.subTest(name=name, settings=settings):
                self.assertEqual(list(self.assert_alike(decision)["scale"].values()), [pods])

    def test_bad_parameters_give_the_same_faults(self):
        for name, settings in [
            ("headroom", "per-pod=0 spare=1.5 spar=1"),
            ("headroom", "per-pod=inf spare=1_0"),
            ("headroom", "per-pod=0x10 spare=101 x=" + "é" * 70),
            ("latency", "p95=500 margin=NaN hold=2h"),
            ("latency", "p95=-1s margin=1 hold=9999999h"),
        ]:
            with self.subTest(name=name, settings=settings):
                faults = self.assert_alike(lambda language, n=name, s=settings: call(language, n, s).stderr)
                self.assertEqual(faults.count("\n  autoscaling.ebb.dev/"), len(settings.split()), faults)

    def test_simulations_agree_and_the_latency_template_holds_its_target(self):
        app = "--request-time p50=150ms,p95=300ms --cpu-share 80%"
        for name in ("headroom", "latency"):
            command = f"ebb plugin simulate {name}.wasm --pattern wave --length 10m --tail 2m {app} -o json"
            result = self.assert_alike(lambda language, n=name, c=command: json.loads(run(built(language, n), c)))
            if name == "latency":
                self.assertLess(result["latency_ms"]["p95"], 500)


class SdkTest(unittest.TestCase):
    def decisions(self, settings):
        for language in SOURCES:
            result = call(language, "probe", settings)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("plugin: hello from the policy", result.stderr)
            yield json.loads(result.stdout)

    def test_every_read_arrives(self):
        for decision in self.decisions(""):
            self.assertEqual(decision["reason"], "shop-00002 shop blue 2 7 5000000000 6000000000")
            self.assertEqual((list(decision["scale"].values()), bytes(decision["state"])), ([7], b"kept"))

    def test_a_hand_over_and_a_time_to_wake_arrive(self):
        for decision in self.decisions("do=delegate"):
            [horizontal] = decision["scale"].values()
            self.assertEqual(horizontal, {"metric": "cpu", "target": 70, "stabilization_seconds": 60})
            self.assertEqual(list(decision["wake"].values()), [1005000])

    def test_random_numbers_replay(self):
        self.assertEqual(list(self.decisions("do=random")), list(self.decisions("do=random")))

    def test_a_refusal_and_a_failure_name_their_cause(self):
        for language, source in SOURCES.items():
            self.assertIn("gave no decision: not today", call(language, "probe", "do=refuse").stderr)
            line = (PROBE / source).read_text().split("out of luck")[0].count("\n") + 1
            last = call(language, "probe", "do=fail").stderr.splitlines()[-1]
            self.assertRegex(last, rf"trapped: \w+(: |\(')out of luck\S* at {source}:{line}$")

    def test_a_type_error_fails_the_build(self):
        for language, wrong in [("typescript", 'export const n: number = "";\n'), ("go", 'var n int = ""\n')]:
            folder = scaffold(language, "wrong")
            with (folder / SOURCES[language]).open("a") as source:
                source.write(wrong)
            result = attempt(folder, "ebb plugin build")
            self.assertIn(SOURCES[language], result.stderr)
            self.assertEqual((result.returncode, list(folder.glob("*.wasm"))), (1, []))

    def test_the_go_that_joins_the_bindings_passes_vet(self):
        run(built("go", "probe"), "env GOOS=wasip1 GOARCH=wasm go vet . ebb.dev/ebb")
