"""Many recordings at once, for `madle score` and `madle features`: inputs, workers, and rows of output."""
