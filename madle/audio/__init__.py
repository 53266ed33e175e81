"""Bytes to blocks of 16 kHz samples."""
