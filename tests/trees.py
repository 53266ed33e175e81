"""Folders shaped like DAIC-WOZ and E-DAIC, with their known faults, built from other speech."""

import io
import tarfile
import zipfile

import numpy as np

from tests.speech import RATE, adult, encoded

SPLITS = {"train": [300, 318, 319, 373, 409, 440], "dev": [451, 487], "test": [301, 306]}


def interview(number, speaker):
    """WAV bytes, transcript rows in the transcript's own time, and the participant's true spans."""
    interviewer, participant = adult(0), adult(number + 1)
    late = 34.319917 if speaker == 318 else 0
    parts, rows, now = [np.resize(interviewer, round((3 + late) * RATE))], [], 3
    for turn in range(5):
        if speaker == 373 and turn == 4:  # its last answer falls in the interruption
            parts.append(np.zeros((400 - now) * RATE, np.float32))
            now = 400
        for who, samples, seconds in (("Ellie", interviewer, 3), ("Participant", participant, 7)):
            parts.append(samples[turn * seconds * RATE :][: seconds * RATE])
            rows.append((now, now + seconds, who, 'well "hm'))
            now += seconds
    rows[1] = (*rows[1][:3], "scrubbed_entry")
    spans = [(start + late, end + late) for start, end, who, _ in rows[2:] if who == "Participant" and start < 400]
    return encoded(np.concatenate(parts), "wav", "pcm_s16le"), rows, spans


def build_daic(root):
    """Gives each speaker's true spans."""
    truth = {}
    for split, speakers in SPLITS.items():
        labels = ["Participant_ID,PHQ8_Binary,PHQ8_Score,Gender,PHQ8_Sleep"]
        for speaker in speakers:
            audio, rows, truth[str(speaker)] = interview(len(truth), speaker)
            rows = [(0.5, 2.5, "Participant", "<synch>"), *(row for row in rows if speaker != 451 or row[2] != "Ellie")]
            text = "start_time\tstop_time\tspeaker\tvalue\n\n" + "".join(
                "\t".join(map(str, row)) + "\n" for row in rows
            )
            files = {f"{speaker}_AUDIO.wav": audio, f"{speaker}_TRANSCRIPT.csv": text.encode()}
            if speaker == 306:  # unpacked
                (root / "306_P").mkdir()
                for name, content in files.items():
                    (root / "306_P" / name).write_bytes(content)
            else:
                with zipfile.ZipFile(root / f"{speaker}_P.zip", "w") as archive:
                    for name, content in {f"._{speaker}_TRANSCRIPT.csv": b"\0\5\x16\7", **files}.items():
                        archive.writestr(name, content)
            score = 10 if speaker == 409 else speaker % 19
            labels.append(f"{speaker},{int(score > 10)},{score},{speaker % 2},{'' if speaker == 319 else 1}")
        if split == "test":
            (root / "full_test_split.csv").write_text("\n".join(labels).replace("PHQ8", "PHQ"))
            (root / "test_split_Depression_AVEC2017.csv").write_text("participant_ID,Gender\n301,1\n306,0\n")
        else:
            (root / f"{split}_split_Depression_AVEC2017.csv").write_text("\n".join(labels))
    (root / "440_P.zip").write_bytes((root / "440_P.zip").read_bytes()[:100_000])
    return truth


def build_edaic(root):
    (root / "data").mkdir()
    (root / "labels").mkdir()
    for split, speakers in {"train": [600, 601, 602, 603], "dev": [604], "test": [300, 605]}.items():
        labels = "".join(f"{speaker},female,{int(speaker % 19 >= 10)},{speaker % 19},0,20\n" for speaker in speakers)
        header = "Participant_ID,Gender,PHQ_Binary,PHQ_Score,PCL-C (PTSD),PTSD Severity\n"
        (root / "labels" / f"{split}_split.csv").write_text(header + labels)
        for speaker in speakers:
            audio, rows, _ = interview(0 if speaker == 300 else speaker - 580, speaker)
            lines = [f'{start},{end},"well, yes",0.9\n' for start, end, who, _ in rows if who == "Participant"]
            text = "Start_Time,End_Time,Text,Confidence\n" + "".join(lines) + "30,2,backwards,0.5\n52,900,late,0.5\n"
            with tarfile.open(root / "data" / f"{speaker}_P.tar.gz", "w:gz", compresslevel=1) as archive:
                for name, content in (("AUDIO.wav", audio), ("Transcript.csv", text.encode())):
                    entry = tarfile.TarInfo(f"{speaker}_P/{speaker}_{name}")
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
