import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from madle.audio.grid import FrontEndConfig
from madle.corpora import read_corpus
from madle.corpora.columns import layout_for
from madle.corpora.features import load_examples
from madle.corpora.hearing import hear_corpus_recording, recording_chunks
from madle.corpora.records import SPLITS, Recording, Source
from madle.corpora.turns import participant_spans
from madle.errors import MadleError
from tests.processes import refusal, run, serving
from tests.speech import RATE, adult, write_wav
from tests.streams import END, exchange
from tests.trees import build_daic, build_edaic

CLEAN = "path,speaker,split,score,gender\na.wav,Zoë,train,7.5,f\nb.wav,007,test,12,m\n"
QUICK = ("--set", "copies=1", "--set", "epochs=1", "--set", "folds=2", "--set", "layers=2")


def manifest(folder, text):
    for name in ("a.wav", "b.wav"):
        (folder / name).touch()
    (folder / "list.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_corpus(folder / "list.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("7.5", "7,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My study,,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("path,speaker,split,score", "Path,SPEAKER,Split,Score")
        .replace("test", "Test")
        .replace(",f\n", ",Female\n"),
        CLEAN.replace("7.5", '"7,5"').replace("\n", ",note\n"),
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    found = [(r.audio[0].name, r.speaker, r.split, *r.scores, r.gender) for r in manifest(tmp_path, text).recordings]
    assert found == [("a.wav", "Zoë", "train", 7.5, "f"), ("b.wav", "007", "test", 12, "m")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("12", "25"), "row 3: the score 25 is outside"),
        (CLEAN.replace("12", "mild"), "row 3: the score 'mild' for phq8 is no number"),
        (CLEAN.replace("b.wav", "c.wav"), "row 3: there is no file 'c.wav'"),
        (CLEAN.replace("007", "zoë"), "row 3: speaker Zoë is in test, but also in train"),
        (CLEAN.replace("b.wav", "a.wav"), "row 3: the file .* is in test, but also in train"),
        (CLEAN.replace("test", "holdout"), "row 3: the split"),
        (CLEAN.replace("7.5", "7,5"), "row 2 has more cells"),
        (CLEAN.replace("score", "phq"), "no score column; name it with --target"),
        (CLEAN.replace("gender", "Score"), "two score columns"),
        (CLEAN.encode("cp1252"), "save it as CSV UTF-8"),
    ],
)
def test_a_bad_manifest_names_the_row(tmp_path, text, cause):
    with pytest.raises(MadleError, match=cause):
        manifest(tmp_path, text)


@pytest.mark.parametrize(
    ("first", "second"),
    [("007", "7"), ("P01", "p1"), ("12", "12.0"), ("Jos\u00e9", "Jose\u0301"), ("Ann Lee", "Ann\u00a0Lee\u200b")],
)
def test_one_person_in_two_spellings(tmp_path, first, second):
    text = CLEAN.replace("007", second).replace("Zoë", first)
    with pytest.raises(MadleError, match="is in test, but also in train"):
        manifest(tmp_path, text)
    assert [r.speaker for r in manifest(tmp_path, text.replace("test", "train")).recordings] == [first, first]


@pytest.mark.parametrize(("first", "second"), [("10", "1"), ("1.01", "1.1"), ("101", "11"), ("Na", "Nan")])
def test_two_people_with_similar_ids(tmp_path, first, second):
    recordings = manifest(tmp_path, CLEAN.replace("007", second).replace("Zoë", first)).recordings
    assert [r.speaker for r in recordings] == [first, second]


@pytest.mark.parametrize("written", ["Cl\u00ednica/Jos\u00e9.wav", "cl\u00ednica\\JOS\u00c9.WAV"])
def test_a_path_as_another_system_spells_it(tmp_path, written):
    (folder := tmp_path / "Cli\u0301nica").mkdir()
    (folder / "Jose\u0301.wav").write_text("it")
    assert manifest(tmp_path, f"path,score\n{written},3\n").recordings[0].audio[0].path.read_text() == "it"


@pytest.mark.parametrize("code", ["", "NA", "N/A", "#N/A", "nan", "NULL", "UNK", "-999", "."])
def test_missing_is_missing(tmp_path, code):
    header = "path,score,gender,turns,channel,track,interviewer,first\n"
    (found,) = manifest(tmp_path, f"{header}a.wav,3{f',{code}' * 6}\n").recordings
    assert found == Recording("a.wav", "train", (3,), (Source(tmp_path / "a.wav"),))
    with pytest.raises(MadleError, match="row 2: the speaker is empty"):
        manifest(tmp_path, CLEAN.replace("Zoë", code).replace("007", code))


def test_rows_of_descriptions_and_totals_are_skipped_and_named(tmp_path):
    qualtrics = 'Recording file,PHQ-8 total\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
    corpus = manifest(tmp_path, f"path,score\n{qualtrics}a.wav,10\nb.wav,20\nTotal,30\nMean:,15\n")
    assert [recording.scores for recording in corpus.recordings] == [(10,), (20,)]
    assert re.findall(r"row (\d)", str(corpus.notes)) == ["2", "3", "6", "7"]
    with pytest.raises(MadleError, match="row 2: there is no file"):
        manifest(tmp_path, "path,score\ngone.wav,NA\na.wav,10\n")


def test_the_optional_columns(tmp_path):
    header = "path,score,Channel,Track,Interviewer,First\n"
    one, other = manifest(tmp_path, f"{header}a.wav,3,1,2.0,b.wav,\na.wav,9,0,2,,Participant\n").recordings
    assert (one.channel, one.track, one.interviewer, one.first) == (1, 2, tmp_path / "b.wav", None)
    assert (other.channel, other.interviewer, other.first) == (0, None, "participant")
    assert one.facts() != replace(one, track=0).facts()
    for cells, cause in {"left,,,": "channel", ",1.5,,": "track", ",,Dr Who,": "sample", ",,,me": "first"}.items():
        with pytest.raises(MadleError, match=f"row 2: .*{cause}"):
            manifest(tmp_path, f"{header}a.wav,3,{cells}\n")


def test_a_manifest_names_the_participant_of_its_turns(tmp_path):
    (tmp_path / "t.csv").write_text("start,end,speaker\n0,2,SPEAKER_00\n2,4,SPEAKER_01\n")
    write_wav(tmp_path / "talk.wav", adult(0)[: 4 * RATE])
    (recording,) = manifest(tmp_path, "path,score,turns,turns_speaker\ntalk.wav,3,t.csv,speaker_01\n").recordings
    *_, last = hear_corpus_recording(recording, FrontEndConfig(), [])
    assert last.ending.speech[0][0] >= 2
    with pytest.raises(MadleError, match="none of Ann"):
        list(hear_corpus_recording(replace(recording, participant="Ann"), FrontEndConfig(), []))


def test_a_workbook_reads_as_its_csv_does(tmp_path):
    import openpyxl

    expected = manifest(tmp_path, CLEAN).recordings
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet()
    for row in [CLEAN.split()[0].split(","), ["a.wav", "Zoë", "train", 7.5, "f"], ["b.wav", "007", "test", 12, "m"]]:
        sheet.append(row)
    book.save(tmp_path / "list.xlsx")
    assert read_corpus(tmp_path / "list.xlsx").recordings == expected


def test_a_manifests_channel_is_the_one_heard(tmp_path):
    write_wav(tmp_path / "two.wav", np.stack([adult(0)[: 3 * RATE], adult(1)[: 3 * RATE]], 1))
    (recording,) = manifest(tmp_path, "path,score,channel\ntwo.wav,3,1\n").recordings
    np.testing.assert_allclose(np.concatenate(list(recording_chunks(recording, []))), adult(1)[: 3 * RATE], atol=1e-4)


def test_the_same_audio_under_two_names_may_not_cross_a_split(tmp_path, demo):
    corpus = manifest(tmp_path, CLEAN)
    for name in ("a.wav", "b.wav"):
        write_wav(tmp_path / name, demo[: 5 * RATE])
    with pytest.raises(MadleError, match="the same audio"):
        load_examples(corpus, FrontEndConfig(), SPLITS)


def test_rttm_turns_lose_their_overlaps(tmp_path):
    turns = [("dev00", 1.44, 12.5, "MEE009"), ("dev00", 13.152, 3, "MEE012"), ("dev01", 0, 5, "MEE009")]
    lines = [f"SPEAKER {name} 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n" for name, start, length, who in turns]
    (tmp_path / "turns.rttm").write_text("".join(lines))
    rttm = Source(tmp_path / "turns.rttm")
    assert participant_spans(rttm, "dev00.flac", "MEE009")[0][0] == pytest.approx((1.44, 13.152))
    with pytest.raises(MadleError, match="mee009, mee012"):
        participant_spans(rttm, "dev00.flac", None)
    with pytest.raises(MadleError, match="but not other"):
        participant_spans(rttm, "other.flac", "MEE009")


def test_eatd_in_its_publishers_layout(tmp_path, demo, private_cache):
    for number, (speaker, index) in enumerate({"t_1": "53.0", "t_2": "39", "v_1": "100\r\n", "v_2": None}.items()):
        (folder := tmp_path / "EATD-Corpus" / speaker).mkdir(parents=True)
        for place, name in enumerate(["positive", "neutral", "negative", "positive_out"]):
            write_wav(folder / f"{name}.wav", demo[(4 * number + place) * 5 * RATE :][: 5 * RATE])
        if index:
            (folder / "new_label.txt").write_text(index)
    done = run("madle", "corpus", tmp_path, "--json")
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert [(n["speaker"], n["split"], n["score"]) for n in lines] == [
        ("t_1", "train", 10),
        ("t_2", "train", 5),
        ("v_1", "test", 24),
    ]
    assert all(11 < line["speech_seconds"] <= 15 for line in lines)
    assert "v_2: it has no new_label.txt" in done.stderr
    assert str(private_cache) in done.stderr
    assert (private_cache / "features").stat().st_mode & 0o077 == 0
    assert "Caching" not in run("madle", "corpus", tmp_path).stderr


@pytest.fixture(scope="module")
def daic(tmp_path_factory):
    root = tmp_path_factory.mktemp("daic")
    truth = build_daic(root)
    run("madle", "train", root, "--out", root / "m.safetensors", "--recipe", "mel", *QUICK)
    return root, truth


def test_daic_faults_are_mended_and_told(daic):
    root, truth = daic
    for recording in read_corpus(root).recordings:
        if recording.speaker != "440":
            spans = participant_spans(recording.turns, "", recording.speaker)[0]
            assert sum(spans, ()) == pytest.approx(sum(truth[recording.speaker], ()))
    told = run("madle", "corpus", root).stdout
    for note in ("318: added 34.32 s", "373: cut the interruption", "409: its binary", "440: 440_P.zip is damaged"):
        assert note in told


def test_daics_items_can_be_targets(daic):
    corpus = read_corpus(daic[0], layout_for([], ["phq8", "PHQ8_Sleep"]))
    scores = {recording.speaker: recording.scores for recording in corpus.recordings}
    assert [scores[speaker] for speaker in ("300", "319", "301")] == [(15, 1), (15, None), (16, None)]
    with pytest.raises(MadleError, match="no column for PHQ8_Tired"):
        read_corpus(daic[0], layout_for([], ["PHQ8_Tired"]))


def test_daic_goes_through_eval_score_and_serve(daic, tmp_path):
    root, _ = daic
    model = ("--model", root / "m.safetensors")
    result = json.loads(run("madle", "eval", root, *model, "--json", "--report", tmp_path / "e.html").stdout)
    assert (result["recordings"], result["quoted_from_paper"]) == (2, {"mae": 4.31, "rmse": 5.49})
    assert "The paper (quoted)" in (tmp_path / "e.html").read_text()
    assert "trained on all" in refusal("madle", "eval", root, *model, "--split", "dev")

    zipfile.ZipFile(root / "301_P.zip").extractall(tmp_path)
    audio, turns = tmp_path / "301_AUDIO.wav", tmp_path / "301_TRANSCRIPT.csv"
    scored = json.loads(run("madle", "score", audio, "--turns", turns, *model, "--json").stdout)
    assert scored["phq8"] == pytest.approx(result["predictions"][0]["phq8"], abs=0.011)
    edges = [(0, "interviewer")] + [e for a, b in daic[1]["301"] for e in ((a, "participant"), (b, "interviewer"))]
    marks = [{"type": "speaker", "who": who, "at_seconds": time} for time, who in edges]
    with serving(*model) as server:
        final = exchange(server.url, {"type": "start", "encoding": "container"}, *marks, audio.read_bytes(), END)[0][-1]
    assert final["phq8"] == pytest.approx(scored["phq8"], abs=0.05)


def test_edaic_goes_through_it_all_and_its_shared_interviews_do_not_leak(daic, tmp_path):
    build_edaic(tmp_path)
    told = run("madle", "corpus", tmp_path).stdout
    assert "run backwards" in told
    assert "past the end" in told
    model = tmp_path / "m.safetensors"
    run("madle", "train", tmp_path, "--out", model, "--recipe", "paper", *QUICK)
    assert "4.68" in run("madle", "eval", tmp_path, "--model", model).stdout
    with serving("--model", model) as server:
        assert (
            "E-DAIC" in exchange(server.url, {"type": "start", "encoding": "container"}, END)[0][0]["model"]["evidence"]
        )
    crossed = run("madle", "eval", tmp_path, "--model", daic[0] / "m.safetensors", "--json")
    assert [item["speaker"] for item in json.loads(crossed.stdout)["predictions"]] == ["605"]
    assert "300: the model was trained on this speaker" in crossed.stderr
