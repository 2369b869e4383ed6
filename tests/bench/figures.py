"""What a scenario reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

HEADER = "| Scenario | Figure | Median (range) | Reference | Ratio |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Reference:
    """The same quantity with no platform in the way."""

    name: str
    tries: Sequence[float]


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    tries: Sequence[float]
    reference: Reference | None = None

    def row(self, scenario: str) -> str:
        reference = ratio = ""
        if self.reference:
            reference = f"{self.reference.name}: {self._summary(self.reference.tries)}"
            share = median(self.tries) / median(self.reference.tries)
            ratio = f"{share:.3f}" if share < 0.1 else f"{share:.2f}"
        return f"| {scenario} | {self.name} | {self._summary(self.tries)} | {reference} | {ratio} |"

    def _summary(self, tries: Sequence[float]) -> str:
        style = ",.1f" if self.unit in {"ms", "µs", "KiB", "MiB"} and median(tries) < 100 else ",.0f"
        spread = f" ({min(tries):{style}} to {max(tries):{style}})" if len(tries) > 1 else ""
        return f"{median(tries):{style}} {self.unit}{spread}"
