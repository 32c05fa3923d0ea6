import json
from html.parser import HTMLParser

import pytest

from bev_perception.errors import PerceptionError
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.files import score_files
from bev_perception.evaluation.boxes.metrics import WORSE
from bev_perception.evaluation.gate import regressions
from test.command import bev_perception

MARKUP = '<img src=x onerror="alert(1)">&amp;{{7*7}}'


def box(x, label="car", **changes):
    fields = {"center": [x, 0, 1], "size": [4, 2, 1.5], "yaw": 0, "velocity": [x / 4, 0]}
    return {"label": label, "score": 0.9} | fields | changes


def write(path, frames, **fields):
    lines = [
        {"stamp_ns": ms * 10**6, "frame_id": "base_link", "boxes": b} | fields
        for ms, b in frames.items()
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_ranges_latencies_and_unpaired_frames(tmp_path):
    truth = write(
        tmp_path / "t", {ms: [box(10), box(20), box(40), box(60)] for ms in (0, 100, 200)}
    )
    found = write(
        tmp_path / "f", {ms: [box(10), box(20.75)] for ms in (100, 1, 150, 999)}, latency_ms=4
    )
    metrics = Evaluation([score_files(truth, found, ["car"])]).metrics()
    assert [metrics[n] for n in ("frames", "unpaired_frames", "unpaired_truth")] == [2, 2, 1]
    bands = {name: (band["mAP"], band["true_boxes"]) for name, band in metrics["by_range"].items()}
    assert bands == {
        "0-15 m": (pytest.approx(1), 2),
        "15-30 m": (pytest.approx(0.75), 2),
        "30-50 m": (0, 2),
    }
    assert metrics["latency_ms"]["p99"] == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"boxes": [box(1, size=[1, 0, 1])]}, r"line 1: boxes\.0\.size\.1"),
        ({"boxes": [box(float("nan"))]}, r"line 1: boxes\.0\.center\.0"),
        ({"boxes": [box(1, score=None)]}, "line 1: a box has no score"),
        ({"boxes": [box(1)] * 10_001}, "at most 10000"),
        ({"frame_id": "map"}, "one frame, not in"),
        ({"stamp_ns": 10**9}, "within 1 ms"),
    ],
)
def test_faults_are_named(tmp_path, line, cause):
    with pytest.raises(PerceptionError, match=cause):
        score_files(
            write(tmp_path / "t", {0: [box(1)]}), write(tmp_path / "f", {0: []}, **line), None
        )


def test_a_file_saved_on_windows_and_one_that_is_cut(tmp_path):
    truth, found = write(tmp_path / "t", {0: [box(1)], 100: []}), tmp_path / "f"
    found.write_bytes(
        truth.read_text().replace("\n", "\r\n\r\n").replace("car", "Car ").encode("utf-8-sig")
    )
    assert len(score_files(truth, found, None).detections) == 1
    found.write_text(truth.read_text()[:-5])
    with pytest.raises(PerceptionError, match="line 2"):
        score_files(truth, found, None)
    found.write_text(truth.read_text() * 2)
    with pytest.raises(PerceptionError, match="two frames"):
        score_files(truth, found, None)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_and_the_gate(tmp_path):
    frames = range(0, 900, 100)
    truth = write(tmp_path / "t.jsonl", {ms: [box(10, MARKUP), box(20, MARKUP)] for ms in frames})
    worse = write(tmp_path / "<b>.jsonl", {ms: [box(10.2, MARKUP), box(5, "<i>")] for ms in frames})

    def run(found, out, *options):
        return bev_perception(
            "eval", "--truth", truth, "--detections", found, "--out", tmp_path / out, *options
        )

    gate = "--baseline", tmp_path / "first/metrics.json"
    assert (
        run(truth, "first").returncode
        == run(worse, "lax", *gate, "--tolerance", 0.9).returncode
        == 0
    )
    assert "is part of the input" in run(worse, "first", *gate).stderr
    result = run(worse, "second", *gate)
    assert (result.returncode, "mAP went from 1.0000 to 0.4" in result.stderr) == (3, True)

    page = Page(tmp_path / "second/report.html")
    assert all(text in page.text for text in (MARKUP, "<b>.jsonl", "lacks them: <i>"))
    sources = [tag[name] for _, tag in page.tags for name in ("src", "href") if name in tag]
    assert [source[:23] for source in sources] == ["data:image/jpeg;base64,"] * 4
    assert sum(tag == "svg" for tag, _ in page.tags) == 6


def test_scoring_less_is_a_regression():
    before = dict.fromkeys(["mAP", "NDS", "mATE", "mASE", "mAOE", "mAVE", "mAAE"], 0.5)
    before |= {"frames": 9, "classes": {"car": {}, "bus": {}}}
    assert not list(
        regressions(before | {"mAP": 0.49, "mAVE": 0.1, "frames": 10}, before, WORSE, 0.01)
    )
    found = regressions(
        before | {"mAVE": 0.52, "frames": 8, "classes": {"car": {}}}, before, WORSE, 0.01
    )
    assert [text.split()[0] for text in found] == ["mAVE", "8", "no"]
