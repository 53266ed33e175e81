"""The worked example of docs/study.md, as written but with a smaller network, and its model in use."""

import csv
import io
import json
import re
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace

import pytest

from madle.audio.container import load_file
from madle.audio.grid import FrontEndConfig
from madle.checkpoint import Checkpoint
from madle.commands import command
from madle.corpora import read_corpus
from madle.corpora.columns import layout_for
from madle.corpora.features import load_examples
from madle.errors import MadleError
from madle.evidence.scale import PHQ9, scale_of
from madle.results.messages import ready
from madle.stream.engine import Engine
from madle.training import train
from madle.training.fit import Trainer
from madle.training.recipe import RECIPES, adapting
from tests.processes import ROOT, run
from tests.streams import assert_same, whole_pass

SMALL = "--recipe mel --set copies=0 --set epochs=5 --set layers=2 --set longest_crop=12"
TARGETS = ["phq9", "gad7=Anxiety"]


def madle(*arguments):
    """Its output and its notes."""
    out, notes = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(notes), suppress(SystemExit):
        command.main(list(map(str, arguments)), standalone_mode=False)
    return out.getvalue(), notes.getvalue()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/study.md").read_text(encoding="utf-8"), re.DOTALL)
    make, enter, *commands = "".join(blocks).replace("\\\n", "").splitlines()
    folder = tmp_path_factory.mktemp("example") / enter.removeprefix("cd ")
    run("python", ROOT / make.split()[1], folder)
    with chdir(folder):
        for line in commands:
            words, _, output = line.removeprefix("madle ").partition(" > ")
            printed, _ = madle(*shlex.split(f"{words} {SMALL}" if words.startswith("train") else words))
            (folder / (output or f"{words.split()[0]}.txt")).write_text(printed, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def model(study):
    return Checkpoint.load(study / "model.safetensors")


@pytest.fixture(scope="module")
def export(study):
    corpus = read_corpus(study / "export.xlsx", layout_for(["path=Interview"], TARGETS))
    return corpus, load_examples(corpus, FrontEndConfig(), ["train"])


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_only_the_audible_target_is_validated(study, model):
    assert "of 40 speakers" in (study / "corpus.txt").read_text(encoding="utf-8")
    phq9, gad7 = model.calibrations
    assert (phq9.validated, phq9.change.validated, gad7.validated, gad7.change.validated) == (True, True, False, False)
    assert "40 unseen speakers of export, one Site held out at a time" in phq9.evidence
    assert set(model.card["cross_validation"]["targets"]["gad7"]["by"]["Site"]) == {"Leeds", "Porto"}


def test_the_report_accounts_for_every_row(study):
    result = json.loads((study / "external.json").read_text(encoding="utf-8"))
    flow, phq9 = result["flow"], result["targets"]["phq9"]
    assert flow["listed"] == {"recordings": 30, "people": 10}
    assert flow["analysed"]["recordings"] == len(result["predictions"])
    assert phq9["recordings"] + result["missing"][0]["missing"] == 30
    assert phq9["by"]["Site"]["Oslo"] == phq9["at_end"]
    assert phq9["model"]["mae"]["value"] < 0.6 * phq9["constant"]["mae"]["value"]
    internal, external = ((study / f"{name}.html").read_text(encoding="utf-8") for name in ("internal", "external"))
    for wanted in ("left out one Site at a time", "Calibration slope", "took the column record_id", "TRIPOD+AI"):
        assert wanted in internal and wanted in external
    assert "Left out: the score is missing" in internal
    assert (internal.count("<svg"), external.count("<svg")) == (2 * 40, 2 * 10)
    assert "PHQ-8" not in external


def test_a_change_is_the_difference_of_two_scores(study):
    scores = {(row["record_id"], row["Visit date"]): row for row in rows(study / "scores.csv")}
    changes = rows(study / "change.csv")
    assert (len(scores), len(changes), len(rows(study / "measures.csv"))) == (30, 10 * 2 * 2, 30)
    for row in changes:
        before, after = (scores[row["speaker"], row[visit]] for visit in ("from_visit", "to_visit"))
        change = float(row["change"])
        assert change == pytest.approx(float(after[row["target"]]) - float(before[row["target"]]), abs=0.001)
        assert float(row["interval_low"]) < change < float(row["interval_high"])
        assert row["from_visit"] < row["to_visit"]
        assert (row["validated"] == "true") == (row["target"] == "phq9" and not row["quality"])


def test_change_bridges_a_visit_without_an_estimate_and_needs_visits(study):
    (study / "broken.wav").write_text("not audio")
    lines = ["audio/001_1.wav,001,V1", "broken.wav,001,V2", "audio/001_3.wav,001,V10", "audio/002_1.wav,002,V1"]
    (manifest := study / "visits.csv").write_text("\n".join(["path,id,visit", *lines]))
    printed, notes = madle("change", manifest, "--model", study / "model.safetensors", "--json", "--target", "PHQ-9")
    found = json.loads(printed)
    assert [found[name] for name in ("speaker", "target", "from_visit", "to_visit")] == ["001", "phq9", "V1", "V10"]
    for wanted in ("broken.wav", "002: there is no other visit", "the model was trained on"):
        assert wanted in notes
    with pytest.raises(MadleError, match="--column visit=COLUMN"):
        madle("change", manifest, "--model", study / "model.safetensors", "--column", "visit=")


def test_the_report_shows_a_users_text_as_text(study):
    rows = [f"audio/041_{visit}.wav,<b>0</b>,{visit},{visit * 5},<i>$x$</i>" for visit in (1, 2, 3)]
    (manifest := study / "odd.csv").write_text("\n".join(["path,speaker,visit,phq9,arm", *rows]))
    madle("eval", manifest, "--model", study / "model.safetensors", "--by", "arm", "--report", study / "odd.html")
    page = (study / "odd.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;0&lt;/b&gt;" in page and "arm &lt;i&gt;$x$" in page and "<i>" not in page
    assert "it has no column for gad7" in page


def test_a_failed_evaluation_leads_with_its_own_result(study):
    scores = [row for row in rows(study / "scores.csv") if row["PHQ-9 total"]]
    flipped = [f"{row['path']},{row['record_id']},{27 - int(row['PHQ-9 total'])}" for row in scores]
    (manifest := study / "flipped.csv").write_text("\n".join(["path,speaker,phq9", *flipped]))
    printed, _ = madle("eval", manifest, "--model", study / "model.safetensors", "--report", study / "flipped.html")
    headline = (study / "flipped.html").read_text(encoding="utf-8").partition("Validated")[0]
    for warning in ("no better than a constant", "covered only"):
        assert warning in printed and warning in headline


def test_a_stream_gives_every_target_and_no_phq8(study, model):
    samples, engine = load_file(study / "audio/041_1.wav"), Engine(model, max_streams=1)
    stream = engine.open(16000)
    stream.push(samples)
    stream.end()
    found = [message for _, message in engine.drain()]
    assert_same(found, whole_pass(model, samples, history=True))
    final = found[-1]
    assert [final[name] for name in ("phq8", "interval", "severity", "validated")] == [None, None, None, False]
    assert {name: own["validated"] for name, own in final["scores"].items()} == {"phq9": True, "gad7": False}
    assert final["notice"] == "Demonstration: not this person's GAD-7"
    targets = ready(model)["model"]["targets"]
    assert [(own["title"], own["range"], len(own["bands"])) for own in targets] == [
        ("PHQ-9", [0, 27], 5),
        ("GAD-7", [0, 21], 4),
    ]


def test_a_held_out_site_shares_no_person_with_its_training(export):
    corpus, examples = export
    moved = replace(examples[0].recording, cells={"Site": "PORTO"})  # one visit of someone from Leeds
    plan = train.Plan(RECIPES["mel"], hold_out="Site")
    _, *folds = train._jobs(corpus, [replace(examples[0], recording=moved), *examples[1:]], plan)
    assert sum(len(job.held_out) for job in folds) == len(examples)
    for job in folds:
        assert len({own.recording.cells["Site"].lower() for own in job.held_out}) == 1
        assert not {own.recording.speaker for own in job.train} & {own.recording.speaker for own in job.held_out}


def test_adapting_keeps_the_heads_that_it_shares_and_adds_the_others(export, model):
    examples = [
        replace(own, recording=replace(own.recording, scores=(900 + n, 3))) for n, own in enumerate(export[1][:4])
    ]
    scales = [scale_of("pace", [900, 903]), PHQ9]
    network = Trainer(adapting(model, None, {}), scales, examples, [], 0, start=model).network
    assert network.head.weight[1].equal(model.network.head.weight[0])
    assert network.label_centre[0] == pytest.approx(901.5, abs=2)
