"""A clinic's export as it is: its own headings, missing scores, people with several rows, and visits."""

from datetime import datetime

import pytest
from openpyxl import Workbook

from madle.corpora import read_corpus
from madle.corpora.columns import layout_for
from madle.corpora.flow import flow
from madle.corpora.groups import groups_of, heading_of
from madle.corpora.records import Exclusion
from madle.corpora.visits import visits_of
from madle.errors import MadleError
from madle.evidence.scale import scale_of

NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "lime", "maple", "oak", "pine", "rowan"]


@pytest.fixture
def read(tmp_path):
    def read_rows(header, rows, columns=(), targets=()):
        lines = [header, *rows]
        for cell in ",".join(lines).split(","):
            if cell.endswith(".wav"):
                (tmp_path / cell).parent.mkdir(exist_ok=True)
                (tmp_path / cell).touch()
        (tmp_path / "export.csv").write_text("\n".join(lines))
        return read_corpus(tmp_path / "export.csv", layout_for(columns, targets))

    return read_rows


def twelve(row):
    """Four people with three visits each. `row` may use n, the row's number, p, the person's, v and name."""
    return [row.format(n=n, p=n // 3 + 1, v=n % 3 + 1, name=NAMES[n], who=NAMES[n // 3]) for n in range(12)]


def people(corpus):
    return len({recording.speaker for recording in corpus.recordings})


@pytest.mark.parametrize("heading", ["record_id", "Participant ID", "subject", "USUBJID", "ID", "Patient no."])
def test_the_usual_names_of_people(read, heading):
    assert people(read(f"{heading},file,score", twelve("{p},{name}.wav,{n}"))) == 4


def test_a_number_for_each_row_and_a_name_for_the_study_are_not_the_people(read):
    assert people(read("study_id,record_id,pid,file,score", twelve("S7,{n},{p},{name}.wav,{n}"))) == 4


@pytest.mark.parametrize(
    ("header", "row", "sign"),
    [
        ("proband,file,score", "{p},{name}.wav,{n}", "values repeat in the column proband"),
        ("kto,file,score", "{who},{name}.wav,{n}", "values repeat in the column kto"),
        ("id,visit,file,score", "{n},{v},{name}.wav,{n}", "several visits in the column visit"),
        ("file,score", "P0{p}_v{v}.wav,{n}", "names share 'p01'"),
        ("file,score", "{who}/{name}.wav,{n}", "names share 'ash'"),
        ("record_id,patient,file,score", "{v},{p},{name}.wav,{n}", "both record_id and patient"),
    ],
)
def test_reading_stops_to_ask_where_rows_may_share_a_person(read, header, row, sign):
    with pytest.raises(MadleError, match=f"{sign}.*--column speaker=COLUMN"):
        read(header, twelve(row))
    assert people(read(header, twelve(row), ["speaker=file"])) == 12


def test_rows_that_share_only_a_site_or_an_age_are_other_people(read):
    ages = [31, 45, 31, 52, 60, 28, 45, 45, 39, 71, 22, 66]
    rows = [f"{'train' if n < 6 else 'test'}/clip_{n % 6}.wav,{'AB'[n % 2]},{age},{n}" for n, age in enumerate(ages)]
    corpus = read("path,site,age,score", rows)
    assert people(corpus) == 12
    assert "each row counts as another person" in corpus.notes[0].text


def test_an_excel_export_with_its_own_headings_and_missing_scores(tmp_path):
    sheet = (workbook := Workbook()).active
    sheet.append(["Recording"])
    sheet.append(["Proband", "Seen on", "Interview", "Interviewer", "PHQ-9 total", "Worry", "Sex"])
    scores = [(26, 3), (None, 4), (999, "n/a"), ("refused", 0), (5, 5)]
    for day, (name, pair) in enumerate(zip(["a.wav", "b.wav", "c.wav", "d.wav", None], scores, strict=True), 1):
        sheet.append([7, datetime(2026, 3, day), name, "Dr Who", *pair, "Female"])
        sheet.cell(sheet.max_row, 1).number_format = "000"
        (tmp_path / str(name)).touch()
    workbook.save(path := tmp_path / "export.xlsx")
    columns, targets = ["speaker=proband", "path=Interview", "visit=seen on"], ["PHQ-9", "gad7=worry"]
    with pytest.raises(MadleError, match="add --column interviewer="):
        read_corpus(path, layout_for(columns, targets))
    corpus = read_corpus(path, layout_for([*columns, "interviewer="], targets))
    assert corpus.targets == ["phq9", "gad7"]
    assert [(own.speaker, own.gender, own.visit.name, own.scores) for own in corpus.recordings] == [
        ("007", "f", "2026-03-01", (26, 3)),
        ("007", "f", "2026-03-02", (None, 4)),
        ("007", "f", "2026-03-04", (None, 0)),
    ]
    assert [own.reason for own in corpus.excluded] == ["the score is missing", "the row names no recording"]


@pytest.mark.parametrize(
    ("columns", "targets", "cause"),
    [
        ([], [], "no score column.*its columns are speaker, file, phq9, gad7"),
        ([], ["phq8=phq9"], "row 2: the score 26 is outside 0 to 24 of PHQ-8"),
        ([], ["gad7=phq9"], "outside 0 to 21 of GAD-7"),
        ([], ["mood"], "no column for mood"),
        (["speaker=nobody"], ["phq9"], "no column 'nobody'"),
        (["spekaer=id"], ["phq9"], "OURS is one of path, speaker"),
        ([], ["phq9", "PHQ-9"], "twice"),
    ],
)
def test_a_wrong_column_or_target_is_named(read, columns, targets, cause):
    with pytest.raises(MadleError, match=cause):
        read("speaker,file,phq9,gad7", ["a,a.wav,26,3"], columns, targets)


def test_a_plain_number_has_no_bands_and_a_range_around_its_labels(read):
    corpus = read("speaker,file,Words a minute", ["a,a.wav,999", "b,b.wav,80"], targets=["pace=words_a_minute"])
    assert [own.scores for own in corpus.recordings] == [(999,), (80,)]
    ranges = [scale_of("x", labels) for labels in ([20, 60], [0, 0.004], [-2, 2])]
    assert [(scale.lowest, scale.highest) for scale in ranges] == [(16, 64), (0, 0.0044), (-2.4, 2.4)]
    assert not any(scale.bands for scale in ranges)
    assert scale_of("PHQ8_Sleep", [0, 1]).range_text == "0 to 3"


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "10", "10.5"],
        ["2026-01-31", "2026-02-01", "2026-02-01 14:30:00"],
        ["31/01/2026", "01/02/2026", "02/02/2026"],
        ["1/31/26", "2/1/26", "12/1/26"],
        ["01.02.2026", "01.03.2026", "02.03.2026"],
        ["V2", "v10", "V 11"],
        ["screening_arm_1", "baseline_arm_1", "week_12_arm_1"],
    ],
)
def test_visits_are_put_in_order(cells):
    *visits, missing = visits_of([*cells, "NA"], ["p"] * 4)
    assert visits[0].order < visits[1].order < visits[2].order
    assert missing is None


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["03/01/2026", "01/02/2026"], "day or the month"), (["week 6", "month 1"], "units"), (["1", "exit"], "neither")],
)
def test_visits_in_no_sure_order_are_refused(cells, cause):
    with pytest.raises(MadleError, match=cause):
        visits_of(cells, ["p", "p"])


def test_a_group_is_one_in_any_spelling(read):
    corpus = read("speaker,file,score,Site", ["a,a.wav,1,Leeds", "b,b.wav,2,LEEDS ", "c,c.wav,3,NA"])
    assert groups_of(corpus.recordings, heading_of(corpus, "site")) == ["Leeds", "Leeds", "(missing)"]
    with pytest.raises(MadleError, match="no column 'arm'"):
        heading_of(corpus, "arm")


def test_a_person_is_lost_by_the_reason_that_takes_their_last_recording():
    excluded = [
        Exclusion("a", "no score"),
        Exclusion("b", "no score"),
        Exclusion("b", "silent"),
        Exclusion("c", "silent"),
    ]
    assert flow(excluded, ["a", "d", "d"]) == {
        "listed": {"recordings": 7, "people": 4},
        "left_out": [
            {"reason": "no score", "recordings": 2, "people": 0},
            {"reason": "silent", "recordings": 2, "people": 2},
        ],
        "analysed": {"recordings": 3, "people": 2},
    }
