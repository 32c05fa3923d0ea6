"""The charts in the report on boxes."""

from collections.abc import Iterator

import numpy as np

from bev_perception.arrays import Array
from bev_perception.drawing.palette import class_colour
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.metrics import MATCH_DISTANCES, RECALLS, pair_errors
from bev_perception.evaluation.boxes.records import distances
from bev_perception.evaluation.boxes.worst_frames import confident_matches
from bev_perception.evaluation.charts import Chart, Line

_BLUE = "rgb(40, 110, 200)"
_RED = "rgb(220, 90, 50)"
_LEAST_IN_BIN = 3


def precision_charts(evaluation: Evaluation) -> Iterator[Chart]:
    """Yield precision against recall, for each match distance."""
    for distance in MATCH_DISTANCES:
        lines = [
            Line(name, f"rgb{class_colour(name)}", RECALLS, score.precisions[distance])
            for name, score in evaluation.scores.items()
        ]
        title = f"Precision and recall, matching within {distance:g} m"
        yield Chart(title, "Recall", "Precision", lines)


def error_charts(evaluation: Evaluation) -> Iterator[Chart]:
    """Yield the errors of position and velocity, over the confident matches."""
    found, partners = confident_matches(evaluation.truth, evaluation.detections)
    matched = partners >= 0
    truth = evaluation.truth[partners[matched]]
    errors = pair_errors(truth, found[matched])
    lines = _spread(distances(truth), errors["ATE"], 10, _LEAST_IN_BIN)
    yield Chart("Position error against distance", "Distance (m)", "Error (m)", lines)
    speeds = np.hypot(*truth["velocity"].T)
    lines = _spread(speeds, errors["AVE"], 10, _LEAST_IN_BIN)
    yield Chart("Velocity error against speed", "True speed (m/s)", "Error (m/s)", lines)


def latency_charts(evaluation: Evaluation) -> Iterator[Chart]:
    """Yield the latency over all recordings, one after another, if any was timed."""
    timed = [tally.latencies for tally in evaluation.tallies if len(tally.latencies)]
    if not timed:
        return
    seconds = []
    start = 0.0
    for latencies in timed:
        seconds.append(latencies[:, 0] + start)
        start += latencies[:, 0].max()
    milliseconds = np.concatenate(timed)[:, 1]
    lines = _spread(np.concatenate(seconds), milliseconds, 100, 1, ("highest", 100))
    yield Chart("Latency over time", "Recording, one after another (s)", "Latency (ms)", lines)


def _spread(
    x: Array, y: Array, bins: int, least: int, upper: tuple[str, int] = ("90th percentile", 90)
) -> list[Line]:
    """Return an upper percentile and the median of y, in the bins of x that hold enough values."""
    finite = np.isfinite(x + y)
    x = x[finite]
    y = y[finite]
    edges = np.linspace(0, x.max(initial=0), bins + 1)
    bin_of_value = np.digitize(x, edges[1:-1])
    filled = np.flatnonzero(np.bincount(bin_of_value) >= least)
    members = [bin_of_value == index for index in filled]
    centres = np.array([x[inside].mean() for inside in members])

    def line(name: str, percentile: int, colour: str) -> Line:
        values = [np.percentile(y[inside], percentile) for inside in members]
        return Line(name, colour, centres, np.array(values))

    return [line(*upper, _RED), line("median", 50, _BLUE)]
