"""Finds which source files of one Rust crate use which others."""

import re
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"(?m)^\s*(pub(?:\([^)]*\))? )?use ([^;]+);")
INLINE_PATH = re.compile(r"(?<![\w:])(?:crate|super|self)(?:::\w+)+")
NOT_CODE = re.compile(r'//[^\n]*|r(#+)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)


def expand(tree: str) -> Iterator[Module]:
    """The paths of a `use` tree, such as `a::{b, c::{self, d as e}}`. A renamed item keeps its own name."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + (() if path == ("self",) else path)
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    """Leaves out tests. An item that a module re-exports counts as used from the file that defines it."""

    def __init__(self, root: Path) -> None:
        self.code: dict[Module, str] = {}
        self.read((), root, root.parent)

    def read(self, module: Module, file: Path, folder: Path) -> None:
        self.code[module] = NOT_CODE.sub("", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
        for name in re.findall(r"\bmod (\w+);", re.sub(r"#\[cfg\(test\)\]\n[^;]*;", "", self.code[module])):
            self.read((*module, name), folder / f"{name}.rs", folder / name)

    def absolute(self, module: Module, path: Module) -> Module | None:
        """`None` for a path into another crate."""
        if path[0] == "crate":
            return path[1:]
        if path[0] not in ("self", "super") and module + path[:1] not in self.code:
            return None
        while path and path[0] in ("self", "super"):
            module, path = module[:-1] if path[0] == "super" else module, path[1:]
        return module + path

    def imports(self, module: Module) -> Iterator[tuple[bool, Module]]:
        """Each with whether it is a re-export."""
        for visibility, tree in USE.findall(self.code[module]):
            for path in expand(tree):
                if (found := self.absolute(module, path)) is not None:
                    yield bool(visibility), found

    def definition(self, path: Module) -> Module:
        module = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in self.code)
        item = path[len(module) : len(module) + 1]
        origins = (origin for _, origin in self.imports(module) if item and origin[-1:] == item and origin != path)
        return next(map(self.definition, origins), module)

    def uses(self, module: Module) -> set[Module]:
        body = USE.sub("", self.code[module])
        words = set(re.findall(r"\w+", body))
        paths = [path for is_export, path in self.imports(module) if not is_export or path[-1] in words]
        paths += filter(None, (self.absolute(module, tuple(path.split("::"))) for path in INLINE_PATH.findall(body)))
        paths += [
            (*module, child, item)
            for child, item in re.findall(r"(?<![\w:])(\w+)::(\w+)", body)
            if (*module, child) in self.code
        ]
        return set(map(self.definition, paths)) - {module}


def cycles(root: Path) -> list[list[str]]:
    """Each group of modules that use one another, directly or through others. `root` is a lib.rs or a main.rs."""
    crate = Crate(root)
    reached = {module: crate.uses(module) for module in crate.code}
    for via, beyond in reached.items():
        for targets in reached.values():
            if via in targets:
                targets |= beyond
    groups = {frozenset(other for other in targets if module in reached[other]) for module, targets in reached.items()}
    return sorted(sorted("::".join(module) or "crate" for module in group) for group in groups if group)
