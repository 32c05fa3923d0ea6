"""A benchmark's report as text."""

from collections.abc import Iterator
from typing import Any

_EXTRAS = {
    "sets_per_second": "{:.0f} sets a second",
    "start_s": "first result after {:.1f} s",
    "gpu_memory_mb": "{:.0f} MB on the GPU",
    "host_memory_mb": "{:.0f} MB on the host",
}


def table(report: dict[str, Any]) -> str:
    lines = [line for case in report["cases"] for line in _lines(case)]
    return "\n".join([f"{report['engine']} on {report['device']}", *lines])


def _lines(case: dict[str, Any]) -> Iterator[str]:
    yield case["name"]
    kind = "mean" if "sets_per_second" in case else "median"
    extras = [text.format(case[key]) for key, text in _EXTRAS.items() if case.get(key)]
    yield ", ".join([f"  {case['ms']:.2f} ms {kind}", f"{case['p99_ms']:.2f} ms p99", *extras])
    for each in case.get("baselines", ()):
        yield (
            f"  {each['baseline']}: {each['baseline_ms']:.2f} ms, which is "
            f"{each['baseline_ms'] / case['ms']:.1f} times as long. "
            f"{each['agreement']:.1%} of its results recovered"
        )
    if stages := case.get("stages_ms"):
        yield "  " + ", ".join(f"{name} {ms:.3f}" for name, ms in stages.items())
