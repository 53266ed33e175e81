"""Segments to embeddings. Start at `base.py`."""
