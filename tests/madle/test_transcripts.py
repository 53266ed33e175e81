"""One conversation's turns, as many programs write them."""

import json

import pytest
from praatio import textgrid
from pympi.Elan import Eaf

from madle.corpora.records import Source
from madle.corpora.turns import read_transcript
from madle.errors import MadleError

TURNS = [(10 * n + 0.25, 10 * n + 9.75, "Participant" if n % 2 else "Interviewer") for n in range(8)]
OWN = [turn[:2] for turn in TURNS[1::2]]
CSV = "{a},{b},{who},some words"


def clock(seconds):
    return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}"


def lines(header, form, turns=TURNS):
    rows = []
    for n, (a, b, who) in enumerate(turns, 1):
        cue, ms = f"{clock(a)} --> {clock(b)}", f"{1000 * a:.0f},{1000 * b:.0f}"
        rows.append(form.format(n=n, a=a, b=b, length=b - a, who=who, A=clock(a), B=clock(b), cue=cue, ms=ms))
    return "\n".join([header, *rows, ""])


@pytest.fixture
def read(tmp_path):
    def transcript(name, text=None, participant=None, audio="visit 1.wav"):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        return read_transcript(Source(tmp_path / name), audio, participant, insist=True)

    return transcript


FILES = {
    "plain.csv": lines("start,end,speaker,text", CSV),
    "clock.csv": lines("Start Time,End Time,Speaker", "{A},{B},{who}"),
    "minutes.csv": lines("start,end,speaker", "{A},{B},{who}").replace("00:00:", "0:").replace("00:01:", "1:"),
    "line-break.csv": lines("start,end,speaker,text", '{a},{b},{who},"some\n\n2, or ""3""\nwords"'),
    "text-first.csv": lines("text,start,end,speaker", '"some,\nwords",{a},{b},{who}'),
    "stray-quote.csv": lines("start\tend\tspeaker\tvalue", '{a}\t{b}\t{who}\t"well'),
    "label.csv": lines("start,end,speaker_label,text", CSV),
    "role.csv": lines("Begin (s),End (s),Role,text", CSV),
    "in-text.csv": lines("start,end,text", "{a},{b},{who}: some words"),
    "stated-ms.csv": lines("start_ms,end_ms,speaker", "{ms},{who}"),
    "units.csv": lines("start,end,speaker,text\n(s),(s),,", CSV) + "Total,80,,\n",
    "teams.vtt": lines("\ufeffWEBVTT\n", "9f-{n}/0\n{cue}\n<v {who}>So: some\nwords</v>\n").replace("\n", "\r\n"),
    "zoom.VTT": lines("WEBVTT\n\nNOTE recorded\n", "{n}\n{cue}\n{who}: at 9:30 I said: no\n"),
    "short-times.vtt": lines("WEBVTT\n", "{cue} align:start\n<v.loud {who}>words\n").replace("00:0", "0:"),
    "plain.srt": lines("", "{n}\n{cue}\n<i>{who}: some words</i>\n").replace(".", ","),
    "whisperx.srt": lines("", "{n}\n{cue}\n[{who}]: some words\n").replace(".", ","),
    "whisperx.json": json.dumps({"segments": [{"start": a, "end": b, "speaker": who} for a, b, who in TURNS]}),
    "space.rttm": lines("", "SPEAKER visit 1 1 {a} {length} <NA> <NA> {who} <NA> <NA>"),
    "underscore.rttm": lines(";; made by hand", "SPEAKER Visit_1 1 {a} {length} <NA> <NA> {who} 0.9"),
    "unnamed.rttm": lines("", "SPEAKER <NA> 1 {a} {length} <NA> <NA> {who} <NA> <NA>"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_turns(name, read):
    assert read(name, FILES[name]).spans == OWN
    renamed = FILES[name].replace("Participant", "Zoë Lee").replace("Interviewer", "Dr Smith")
    assert read(name, renamed, "ZOE\u0308 lee").spans == OWN
    with pytest.raises(MadleError, match=r"dr smith, zoë lee; .*--participant"):
        read(name, renamed)


def tiers(layout):
    if layout == "one tier":
        return {"who": TURNS}
    each = {
        name: [(a, b, "some words") for a, b, who in TURNS if who == name] for name in ("Interviewer", "Participant")
    }
    return each | {"notes": [(0, 80, "a good line")]}


@pytest.mark.parametrize("layout", ["one tier", "a tier each"])
@pytest.mark.parametrize(("form", "encoding"), [("long_textgrid", "utf-16"), ("short_textgrid", "utf-8")])
def test_textgrid(layout, form, encoding, read, tmp_path):
    grid, path = textgrid.Textgrid(), tmp_path / "a.TextGrid"
    for name, entries in tiers(layout).items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 80))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text(), encoding)
    assert read("a.TextGrid").spans == OWN


@pytest.mark.parametrize("layout", ["one tier", "a tier each"])
@pytest.mark.parametrize("origin", [0, 250])
def test_elan(layout, origin, read, tmp_path):
    document = Eaf()
    document.add_linked_file("a.wav", time_origin=origin)
    for name, entries in tiers(layout).items():
        document.add_tier(name)
        for start, end, text in entries:
            document.add_annotation(name, max(0, round(1000 * start) - origin), round(1000 * end) - origin, text)
    document.to_file(str(tmp_path / "a.eaf"))
    assert read("a.eaf").spans == OWN


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", lines("start,end,speaker", "{ms},{who}"), "milliseconds"),
        ("a.csv", lines("start,end,Sprecher", "{a},{b},{who}"), "no speaker column.*'Sprecher'"),
        ("a.csv", lines("start,end,c", "{a},{b},{who}", [(a, b, int(who < "P")) for a, b, who in TURNS]), "'c'"),
        ("a.csv", lines("start,end,speaker", "{a},soon,{who}"), "row 2: the end is 'soon'"),
        ("a.csv", lines("start,end,text,speaker", "{a},{b},well, yes,{who}"), "more cells"),
        ("a.csv", lines("start,end,speaker", "{a},{b},{who}").replace("Participant", "NA"), "turns of interviewer"),
        ("a.srt", lines("", "{n}\n{cue}\nsome words\n") + "\n9\n00:02:00,000 --> 00:02:01,000\nPS: bye", "no speakers"),
        ("a.vtt", FILES["zoom.VTT"].replace("00:00:40.250", "40"), "only 4 of 8 cues"),
        ("a.json", '{"segments": [{"start": 0, "end": 9}]}', "no speakers"),
        ("a.json", '{"text": "hello"}', "no list of segments"),
        ("a.json", "{", "not JSON"),
        ("a.rttm", FILES["space.rttm"].replace("visit 1", "visit 2"), "describes visit 2, but not visit 1"),
        ("a.TextGrid", "hello", "not a TextGrid"),
        ("a.eaf", "<a/>", "not an ELAN file"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_could_count_the_wrong_voice_is_refused(name, text, cause, read):
    with pytest.raises(MadleError, match=cause):
        read(name, text)


def test_small_milliseconds_are_found_against_the_recordings_length(read):
    transcript = read("a.csv", lines("start,end,speaker", "{ms},{who}", [(0, 6, "Participant"), (6, 12, "Ellie")]))
    with pytest.raises(MadleError, match="milliseconds"):
        transcript.fit(audio_seconds=12)


def test_a_named_participant_must_be_there(read):
    text = lines("start,end,speaker", "{a},{b},Dr Smith")
    with pytest.raises(MadleError, match="dr smith, but none of Alice"):
        read("a.csv", text, "Alice")
    assert "took dr smith" in read("a.csv", text).corrections[0]


def test_a_cue_that_two_people_share_counts_for_neither(read):
    shared = FILES["plain.srt"].replace("<i>Participant: some words</i>", "Participant: yes\nInterviewer: good", 1)
    transcript = read("a.srt", shared)
    assert (transcript.spans, transcript.corrections) == (OWN[1:], ["skipped turns that name no one speaker (1)"])


def test_a_row_that_encloses_others_is_skipped(read):
    transcript = read(
        "a.csv", lines("Start_Time,End_Time,Text,Confidence", "{a},{b},hm,0.9", [*TURNS[1::2], (1, 80, 0)])
    )
    assert transcript.spans == OWN
    assert "skipped rows that enclose several others (1)" in transcript.corrections


def test_daics_corrections_need_more_than_a_files_name(read):
    daic = FILES["plain.csv"].replace("Interviewer", "Ellie")
    assert read("318_transcript.csv", daic).spans == OWN
    assert read("318_transcript.csv", FILES["plain.csv"], audio="318_audio.wav").spans == OWN
    assert read("373_transcript.csv", FILES["plain.csv"], audio="373_audio.wav").corrections == []
    corrected = read("318_TRANSCRIPT.csv", daic, audio="318_AUDIO.wav")
    assert corrected.spans[0][0] == pytest.approx(OWN[0][0] + 34.32, abs=0.001)
    assert "added 34.32 s" in corrected.corrections[0]


@pytest.mark.parametrize("heading", ["utterance", "transcript"])
def test_names_that_open_the_text_count_under_any_heading(read, heading):
    assert read("a.csv", lines(f"start,end,{heading}", "{a},{b},{who}: these are the words of turn {n}")).spans == OWN


def test_two_recordings_of_one_name_in_an_rttm_are_not_guessed_between(read):
    both = "".join(f"SPEAKER {site}/talk 1 0 9 <NA> <NA> Participant <NA> <NA>\n" for site in "AB")
    with pytest.raises(MadleError, match="both A/talk and B/talk"):
        read("a.rttm", both, audio="talk.wav")
