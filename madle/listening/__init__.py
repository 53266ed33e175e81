"""Samples to segments of the participant's speech. Start at `pipeline.py`."""
