"""Holds the crates of host/ to the layers in docs/architecture.md, and their modules to imports with no cycle."""

import re
import tempfile
import tomllib
import unittest
from pathlib import Path

from imports import cycles

ROOT = Path(__file__).parents[2]
CRATES = sorted(manifest.parent for manifest in ROOT.glob("host/*/Cargo.toml"))


def documented_layers():
    rows = re.findall(r"(?m)^\| (\d+) \| `([\w-]+)` \|", (ROOT / "docs/architecture.md").read_text())
    return {name: int(layer) for layer, name in rows}


class Layout(unittest.TestCase):
    def test_each_crate_uses_only_lower_layers(self):
        layers = documented_layers()
        self.assertEqual(sorted(layers), [crate.name for crate in CRATES])
        for crate in CRATES:
            dependencies = tomllib.loads((crate / "Cargo.toml").read_text()).get("dependencies", {})
            used = [name.removeprefix("ebb-") for name in dependencies if name.startswith("ebb-")]
            with self.subTest(crate.name):
                self.assertEqual([name for name in used if layers[name] >= layers[crate.name]], [])

    def test_no_modules_import_each_other(self):
        for root in [*ROOT.glob("host/*/src/lib.rs"), *ROOT.glob("host/*/src/main.rs")]:
            with self.subTest(root):
                self.assertEqual(cycles(root), [])

    def test_end_to_end_tests_use_their_own_attribute(self):
        """Their runner would never see a function with #[test]."""
        files = list(ROOT.glob("tests/e2e/src/**/*.rs"))
        self.assertTrue(files)
        self.assertEqual([file for file in files if re.search(r"#\[(tokio::)?test", file.read_text())], [])

    def test_cycle_is_found_through_reexports_and_inline_paths(self):
        files = {
            "lib.rs": "mod a;\nmod b;\nmod c;\npub use {a::A, b::B};",
            "a.rs": "mod inner;\nfn f() { inner::g() }",
            "a/inner.rs": "use crate::{B as Other, c};",
            "b.rs": "fn h() -> super::A {}",
            "c.rs": "// use crate::A;\n#[cfg(test)]\nmod tests {\n    use crate::B;\n}",
        }
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "a").mkdir()
            for name, code in files.items():
                (Path(folder) / name).write_text(code)
            self.assertEqual(cycles(Path(folder) / "lib.rs"), [["a", "a::inner", "b"]])
