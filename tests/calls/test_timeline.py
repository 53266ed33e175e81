"""At 100 samples a second, a byte is 10 ms. `.` stands for silence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from madle.stream.client.timeline import LONGEST_GAP, MOST_AHEAD, Timeline


class Rig:
    def __init__(self, wait_seconds=0.25):
        self.now, self.sent = 0.0, b""
        self.timeline = Timeline("mulaw", 100, wait_seconds, lambda: self.now)

    def add(self, who, text, at_seconds=None):
        self.timeline.add({"p": "participant", "i": "interviewer"}[who], text.encode(), at_seconds)
        self.sent += self.timeline.take()

    def channels(self):
        text = (self.sent + self.timeline.take(everything=True)).replace(b"\xff", b".").decode()
        return text[::2], text[1::2]


def test_a_skipped_timestamp_is_silence_and_a_rounded_one_is_not():
    rig = Rig()
    for text, at in [("aa", 0), ("bb", 0.03), ("cc", 0.06), ("dd", 0.05)]:
        rig.add("p", text, at)
    rig.add("i", "xx", 0.04)
    assert rig.channels() == ("aabb..ccdd", "....xx....")


def test_a_late_interviewer_keeps_its_place_and_loses_only_what_was_sent():
    rig = Rig(wait_seconds=0.2)
    rig.add("p", "a" * 50, 0)
    assert len(rig.sent) == 2 * 30
    rig.add("i", "x" * 10, 0)
    rig.add("i", "y" * 30, 0.1)
    assert rig.channels() == ("a" * 50, "." * 30 + "y" * 10 + "." * 10)


def test_a_bot_begins_now_and_an_interruption_drops_what_was_not_played():
    rig = Rig()
    rig.add("p", "a" * 40)
    rig.add("i", "x" * 3000)
    rig.add("p", "b" * 10)
    rig.timeline.interrupt()
    rig.add("p", "c" * 10)
    rig.add("i", "yy")
    assert rig.channels() == ("a" * 40 + "b" * 10 + "c" * 10 + "..", "." * 40 + "x" * 10 + "." * 10 + "yy")


@pytest.mark.parametrize(("bot", "gap"), [("", 0), ("x" * 200, 200), ("x" * 900, 300)])
def test_a_track_that_stalls_has_a_gap_only_while_the_other_went_on(bot, gap):
    rig = Rig()
    rig.add("p", "aa")
    rig.add("i", bot)
    rig.now += 3
    rig.add("p", "bb")
    assert rig.channels()[0].rstrip(".") == "aa" + "." * gap + "bb"


@pytest.mark.parametrize(("who", "speed", "most_held"), [("p", 1, 0.5), ("i", 1, 5.3), ("i", 1e6, MOST_AHEAD + 0.3)])
def test_one_track_alone_does_not_pile_up(who, speed, most_held):
    rig = Rig()
    for _ in range(300):
        rig.now += 1 / speed
        rig.add(who, "a" * 100)
    assert 300 - len(rig.sent) / 200 <= most_held


def test_a_wild_timestamp_costs_little_and_keeps_the_tracks_together():
    rig = Rig()
    rig.add("p", "aa", 1e12)
    rig.add("i", "xx", 1e12 + 0.02)
    gap = "." * int(LONGEST_GAP * 100)
    assert rig.channels() == (gap + "aa..", gap + "..xx")


def test_timestamps_may_restart():
    rig = Rig()
    rig.add("p", "aaaa", 0)
    rig.timeline.restart_timestamps()
    rig.add("i", "xx", 0)
    rig.add("p", "bb", 0.02)
    assert rig.channels() == ("aaaa..bb", "....xx..")


steps = st.tuples(st.sampled_from("pi!"), st.text("abc", max_size=40), st.none() | st.floats(-1, 200), st.floats(0, 9))


@given(st.lists(steps, max_size=12))
def test_the_participants_channel_is_all_their_audio_in_order_and_nobody_elses(steps):
    rig = Rig()
    for who, text, at_seconds, pause in steps:
        rig.now += pause
        if who == "!":
            rig.timeline.interrupt()
        else:
            rig.add(who, text if who == "p" else text.upper(), at_seconds)
    assert rig.channels()[0].replace(".", "") == "".join(text for who, text, *_ in steps if who == "p")
