"""Writes a benchmark's report as text."""

from collections.abc import Iterator
from typing import Any

_OPTIONAL_FIGURES = {
    "sets_per_second": "{:.0f} sets a second",
    "start_s": "first result after {:.1f} s",
    "gpu_memory_mb": "{:.0f} MB on the GPU",
    "host_memory_mb": "{:.0f} MB on the host",
}
"""The format of each figure that only some cases have."""


def table(report: dict[str, Any]) -> str:
    """Return a report as text: the engine and device, and then a few lines for each case."""
    lines = [f"{report['engine']} on {report['device']}"]
    for case in report["cases"]:
        lines += _case_lines(case)
    return "\n".join(lines)


def _case_lines(case: dict[str, Any]) -> Iterator[str]:
    yield case["name"]

    average = "mean" if "sets_per_second" in case else "median"
    figures = [f"{case['ms']:.2f} ms {average}", f"{case['p99_ms']:.2f} ms p99"]
    for key, template in _OPTIONAL_FIGURES.items():
        if case.get(key):
            figures.append(template.format(case[key]))
    yield "  " + ", ".join(figures)

    for baseline in case.get("baselines", ()):
        ratio = baseline["baseline_ms"] / case["ms"]
        yield (
            f"  {baseline['baseline']}: {baseline['baseline_ms']:.2f} ms, which is "
            f"{ratio:.1f} times as long. {baseline['agreement']:.1%} of its results recovered"
        )
    if breakdown := case.get("stages_ms"):
        yield "  " + ", ".join(f"{name} {ms:.3f}" for name, ms in breakdown.items())
