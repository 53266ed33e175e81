"""The paper's model. Start at `network.py`."""
