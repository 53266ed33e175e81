"""Depression severity (PHQ-8) from speech, after the MA-DLE paper."""
