"""`madle score` and `madle features` over folders and manifests, here, in a pool and on a cluster."""

import csv
import io
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

from madle.cohort.inputs import Hearing
from madle.cohort.output import carried_names
from madle.cohort.scores import score_recordings
from madle.cohort.tasks import Scoring
from madle.cohort.workers import KILLED, Here, Pool, ahead, choose_workers
from madle.commands.features import features
from madle.commands.score import COLUMNS, score
from madle.corpora import read_corpus
from madle.corpora.columns import Layout
from madle.errors import MadleError
from madle.evidence.calibration import Calibration
from madle.evidence.scale import PHQ9, Scale
from madle.measures.names import DECIMALS
from madle.measures.recording import measure_file
from madle.model.network import Network
from madle.scoring import score_file
from tests.processes import BIN, free_port, running
from tests.speech import RATE, adult, conversation, write_wav

MANIFEST = """\
id,path,channel,first,interviewer,turns,solo,PHQ8,notes,change
007,a.wav,,,,,yes,12,=1+1,-3.5
008,absent.wav,,,,,,3,"two
lines",
009,call.wav,1,,,,,,,
010,talk.wav,,,sample.wav,,,,,
011,talk.wav,,,,turns.csv,,,,
012,talk.wav,,,,,,,,
013,a.wav,,nobody,,,,,,
014,bad.wav,,,,,,,,
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, talk = tmp_path_factory.mktemp("study"), conversation(adult(0), adult(1))
    one, other = (adult(number)[: 15 * RATE] for number in (2, 3))
    sounds = {"a": one, "call": np.stack([one, other], 1), "talk": talk.audio, "sample": talk.sample}
    for name, samples in sounds.items():
        write_wav(folder / f"{name}.wav", samples)
    (folder / "bad.wav").write_text("hello")
    (folder / "turns.csv").write_text("start,end,speaker\n" + "".join("{},{},{}\n".format(*own) for own in talk.turns))
    (folder / "list.csv").write_text(MANIFEST)
    return folder


@pytest.fixture(scope="module")
def scored(study):
    return invoke(score, study / "list.csv", "--csv")


def invoke(command, *arguments):
    """In this process, unless the arguments say where."""
    here = () if {"--jobs", "--scheduler"} & set(arguments) else ("--jobs", 1)
    return CliRunner().invoke(command, list(map(str, arguments + here)), catch_exceptions=False)


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def lines_of(done):
    return list(map(json.loads, done.stdout.splitlines()))


def test_each_row_is_heard_in_its_own_way_and_a_bad_one_stops_nothing(study, scored, bundled):
    rows = rows_of(scored)
    assert [row["id"] for row in rows] == [f"{number:03}" for number in range(7, 15)]
    ways = {0: {"solo": True}, 2: {"channel": 1}, 3: {"interviewer": study / "sample.wav"}}
    for place, way in (ways | {4: {"turns": study / "turns.csv"}}).items():
        final = score_file(study / rows[place]["path"], bundled, **way)[-1]
        assert (float(rows[place]["phq8"]), float(rows[place]["speech_seconds"])) == (
            final["phq8"],
            final["speech_seconds"],
        )
    assert (rows[5]["phq8"], rows[5]["quality"]) == ("", "multiple_voices")
    assert [place for place, row in enumerate(rows) if row["error"]] == [1, 6, 7]
    assert "list.csv row 3" in rows[1]["error"]
    assert (scored.exit_code, scored.stderr.count("madle: ")) == (1, 3)


def test_a_manifests_columns_follow_ours_and_lose_nothing(study, scored):
    first, second, *_ = rows_of(scored)
    assert tuple(first)[: len(COLUMNS)] == COLUMNS
    assert (first["manifest_PHQ8"], first["manifest_notes"], first["change"]) == ("12", "'=1+1", "-3.5")
    assert second["manifest_notes"] == "two\nlines"
    names = carried_names(["phq8"], ["phq8", "manifest_phq8", "Site", "site"])
    assert list(names.values()) == ["manifest_manifest_phq8", "manifest_phq8", "Site", "manifest_site"]


def test_a_workbook_with_its_own_headings(study):
    book = openpyxl.Workbook()
    for row in (["Export"], ["Who", "Tape", "Side", "notes"], [7, "call.wav", 1, "+x"], [8, "call.wav", None, None]):
        book.active.append(row)
    book.active["A3"].number_format = "000"
    book.save(study / "export.xlsx")
    options = ("--column", "path=Tape", "--column", "channel=Side", "--channel", 0, "--json")
    lines = lines_of(invoke(features, study / "export.xlsx", *options))
    assert lines[0]["columns"] == {"Who": "007", "Tape": "call.wav", "Side": "1", "notes": "+x"}
    assert [line["measures"] for line in lines] == [
        measure_file(study / "call.wav", channel=channel)["measures"] for channel in (1, 0)
    ]


def test_a_rows_word_on_the_speakers_comes_before_the_options(study):
    (study / "some.csv").write_text("path,solo,turns\ntalk.wav,,\ntalk.wav,no,\ntalk.wav,,turns.csv\n")
    unsaid, not_alone, by_turns = lines_of(invoke(features, study / "some.csv", "--solo", "--json"))
    assert not_alone["withheld"] == "multiple_voices"
    assert by_turns["measures"]["speaking_seconds"] < 0.7 * unsaid["measures"]["speaking_seconds"]


def test_a_folder_gives_its_recordings_in_order_or_its_manifests(study, tmp_path):
    for name in ("b.WAV", "a/z.wav", "._b.wav", ".trash/c.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        os.link(study / "a.wav", tmp_path / name)
    (tmp_path / "empty").mkdir()
    done = invoke(score, tmp_path, tmp_path / "empty", "--json")
    found = [(Path(line["path"]).name, line["type"]) for line in lines_of(done)]
    assert found == [("z.wav", "final"), ("b.WAV", "final"), ("empty", "error")]
    assert ".txt" in done.stderr
    (tmp_path / "manifest.csv").write_text("path,site\nb.WAV,north\n")
    assert [line["columns"] for line in lines_of(invoke(score, tmp_path, "--json"))] == [{"site": "north"}]


@pytest.mark.parametrize("form", [[], ["--csv"]])
def test_a_name_that_is_no_text_stops_nothing(form, study, tmp_path):
    os.link(study / "a.wav", tmp_path / os.fsdecode(b"Jos\xe9.wav"))
    done = invoke(score, tmp_path, *form)
    assert done.exit_code == 0
    assert "Jos" in done.stdout


def test_every_target_has_its_columns(study, bundled, tmp_path):
    scales = [PHQ9, Scale("quality", "quality", 0, 100, {})]
    network = Network(bundled.network.config, bundled.extractor.width, targets=2).eval()
    model = replace(bundled, network=network, calibrations=[Calibration(scale=scale) for scale in scales])
    model.save(path := tmp_path / "two.safetensors")
    (final,) = lines_of(invoke(score, study / "a.wav", "--model", path, "--json"))
    (row,) = rows_of(invoke(score, study / "a.wav", "--model", path, "--csv"))
    assert (row["phq8"], row["quality"], row["phq9_validated"]) == ("", "", "false")
    assert float(row["phq9"]) == final["scores"]["phq9"]["value"]
    assert float(row["estimated_quality"]) == final["scores"]["quality"]["value"]
    assert [float(row[f"phq9_interval_{end}"]) for end in ("low", "high")] == final["scores"]["phq9"]["interval"]
    assert "PHQ-9 " in invoke(score, study / "a.wav", "--model", path).stdout


def test_features_gives_a_row_a_recording_with_unknowns_empty(study, bundled):
    alone, two = rows_of(invoke(features, study / "a.wav", study / "talk.wav", "--csv", "--embeddings"))
    expected = measure_file(study / "a.wav", bundled)
    assert {name: float(alone[name]) if alone[name] else None for name in DECIMALS} == expected["measures"]
    assert [float(value) for name, value in alone.items() if name.startswith("embedding_")] == expected["embedding"]
    assert {name for name, value in two.items() if value} == {"path", "audio_seconds", "quality", "reason"}
    assert "response_latency_seconds     unknown" in invoke(features, study / "a.wav").stdout


def test_a_missing_gpu_is_one_error_and_auto_takes_the_cpu(study, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(MadleError, match="--compute cpu"):
        invoke(score, study / "list.csv", "--compute", "cuda")
    assert invoke(score, study / "a.wav", "--compute", "auto").stdout == invoke(score, study / "a.wav").stdout


def test_a_report_may_not_replace_a_file_that_the_manifest_lists(study):
    (study / "one.csv").write_text("path\na.wav\n")
    with pytest.raises(MadleError, match="is an input"):
        invoke(score, study / "one.csv", "--report", study / "a.wav", "--force")


def test_a_pool_gives_what_one_process_does(study, scored):
    assert invoke(score, study / "list.csv", "--csv", "--jobs", 2).stdout == scored.stdout


def test_a_cluster_gives_what_one_process_does(study, scored, monkeypatch):
    port, local = free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    monkeypatch.setattr("madle.support.cluster.CONNECT_SECONDS", 120)
    with (
        running([BIN / "dask", "scheduler", "--port", port, *local]),
        running([BIN / "dask", "worker", address, "--nthreads", 2, "--no-nanny", *local]),
    ):
        monkeypatch.chdir(study)  # which is not the worker's folder
        assert invoke(score, "list.csv", "--csv", "--scheduler", address).stdout == scored.stdout
        assert lines_of(invoke(features, "a.wav", "--json", "--scheduler", address))[0]["measures"]["speech_rate"]


def test_recordings_are_scored_for_other_commands(study, scored):
    (study / "pair.csv").write_text("path,speaker,score\na.wav,1,3\nbad.wav,2,4\n")
    (_, final), (bad, error) = score_recordings(read_corpus(study / "pair.csv", Layout()).recordings, None)
    assert final["phq8"] == float(rows_of(scored)[0]["phq8"])
    assert (bad.speaker, error.code) == ("2", "bad_audio")


def test_little_audio_and_pipes_pay_for_no_pool(study, monkeypatch):
    def kind(*paths, jobs=None):
        return type(choose_workers(Scoring(None, None), [Hearing(str(path)) for path in paths], jobs, None))

    monkeypatch.setattr("madle.cohort.workers.cores", lambda: 8)
    short, long = study / "a.wav", study / "talk.wav"
    assert [kind(long), kind(short, short), kind(long, long, jobs=1), kind(long, "-", jobs=2)] == [Here] * 4
    assert [kind(long, long), kind(short, short, jobs=2)] == [Pool] * 2


def test_only_so_many_recordings_are_begun_ahead():
    begun = []
    for number in ahead((begun.append(own) or own for own in range(10)), 3):
        assert len(begun) == min(10, number + 4)


def test_a_recording_that_kills_its_worker_loses_no_other(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    monkeypatch.syspath_prepend(tmp_path)
    from fragile import Fragile

    paths = ["a", "fatal", "b", "faulty", "c", "fatal", "d"]
    with Pool(Fragile(None, None), 2) as pool:
        pool.start()
        outcomes = list(map(str, pool.outcomes(map(Hearing, paths))))
    assert outcomes[::2] == list("ABCD")
    assert outcomes[1] == outcomes[5] == KILLED
    assert "ZeroDivisionError" in outcomes[3]


FRAGILE = """
import os
from madle.cohort.tasks import Task

class Fragile(Task):
    _about = _prepare = _speakers = lambda *_: None

    def _hear(self, path, *_):
        if path == "fatal":
            os._exit(1)
        return 1 / 0 if path == "faulty" else path.upper()
"""
