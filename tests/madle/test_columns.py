"""A clinic's export as it is: its own headings, missing scores, people with several rows, and visits."""

from datetime import datetime
from uuid import NAMESPACE_URL, uuid5

import pytest
from openpyxl import Workbook

from madle.corpora import read_corpus
from madle.corpora.columns import layout_for
from madle.corpora.flow import flow
from madle.corpora.groups import check_hold_out, groups_of, heading_of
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
        ("record_id,file,score", "{p}00-{v},{name}.wav,{n}", "values of record_id share '100'"),
        ("speaker,file,score", "P{p}_v{v},{name}.wav,{n}", "P1_v1 seem to name a visit"),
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
        ["Day -7", "Day -1", "Day 1"],
        ["visit-1", "visit-2", "visit-10"],
        ["20261220", "20270115", "20270201"],
        ["screening_arm_1", "baseline_arm_1", "week_12_arm_1"],
    ],
)
def test_visits_are_put_in_order(cells):
    *visits, missing = visits_of([*cells, "NA"], ["p"] * 4)
    assert visits[0].order < visits[1].order < visits[2].order
    assert missing is None


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/01/2026", "01/02/2026"], "day or the month"),
        (["week 6", "month 1"], "units"),
        (["1", "exit"], "neither"),
        (["12.2026", "2.2027"], "ends in its year"),
        (["20122026", "15012027"], "ends in its year"),
    ],
)
def test_visits_in_no_sure_order_are_refused(cells, cause):
    with pytest.raises(MadleError, match=cause):
        visits_of(cells, ["p", "p"])


def test_visits_that_two_columns_order_differently_are_not_used(read):
    corpus = read("speaker,file,score,session,date", ["a,a.wav,1,1,2026-05-01", "a,b.wav,2,2,2026-04-01"])
    assert "session and date order the visits differently" in corpus.visit_problem
    assert [own.visit for own in corpus.recordings] == [None, None]


def test_random_file_names_are_no_sign_of_one_person(read):
    names = [uuid5(NAMESPACE_URL, str(n)) for n in range(150)]
    for form in (str, lambda name: name.hex[:10]):
        assert people(read("record_id,file,score", [f"{n},{form(name)}.wav,3" for n, name in enumerate(names)])) == 150


def test_a_gender_that_is_stated_once_serves_all_of_a_persons_rows(read):
    corpus = read("record_id,file,score,sex", ["1,,,Female", "1,a.wav,3,", "1,b.wav,4,", "2,c.wav,5,", "2,d.wav,5,"])
    assert [own.gender for own in corpus.recordings] == ["f", "f", None, None]


def test_a_total_is_not_confused_with_an_item_or_another_total(read):
    assert read("speaker,file,phq1,phq9,phq9_total", ["a,a.wav,1,2,17"], targets=["phq9"]).recordings[0].scores == (17,)
    with pytest.raises(MadleError, match="no column for gad7"):
        read("speaker,file,gad1,gad7", ["a,a.wav,1,2"], targets=["gad7"])
    with pytest.raises(MadleError, match="both phq9 and phq9_total could be phq9"):
        read("speaker,file,phq9,phq9_total", ["a,a.wav,2,17"], targets=["phq9"])
    with pytest.raises(MadleError, match="the same column"):
        read("speaker,file,phq9", ["a,a.wav,2"], targets=["phq9", "gad7=phq9"])
    assert "and not phq9_total" in read("speaker,file,score,phq9_total", ["a,a.wav,2,17"]).notes[0].text


def test_a_plain_numbers_column_tells_what_its_cells_mean(read):
    def scores(*cells):
        rows = [f"{name},{name}.wav,{cell}" for name, cell in zip(NAMES, cells, strict=False)]
        return [own.scores[0] for own in read("speaker,file,x", rows, targets=["x"]).recordings]

    assert (scores(-12, -9, 4, -999), scores(12, -9, 4)) == ([-12, -9, 4], [12, 4])
    assert scores('"1,250"', '"0,5"') == [1.25, 0.5]
    with pytest.raises(MadleError, match="row 3: the comma in 1,250 may mark thousands"):
        scores(980, '"1,250"')


def test_a_workbook_gives_its_one_visible_table(tmp_path):
    workbook, path = Workbook(), tmp_path / "export.xlsx"
    (tmp_path / "a.wav").touch()
    for title, score in {"Old": 20, "New": 5}.items():
        sheet = workbook.create_sheet(title)
        sheet.append(["path", "score"])
        sheet.append(["a.wav", score])
    workbook.save(path)
    with pytest.raises(MadleError, match="sheets Old and New"):
        read_corpus(path)
    workbook["Old"].sheet_state = "hidden"
    workbook.save(path)
    assert read_corpus(path).recordings[0].scores == (5,)
    sheet["B2"] = "=2+3"
    workbook.save(path)
    with pytest.raises(MadleError, match="New!B2 has no saved value"):
        read_corpus(path)


def test_a_column_that_most_people_span_cannot_be_held_out(read):
    corpus = read("speaker,file,score,week", twelve("{p},{name}.wav,{n},{v}"))
    with pytest.raises(MadleError, match="use --by"):
        check_hold_out(corpus.recordings, "week")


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
