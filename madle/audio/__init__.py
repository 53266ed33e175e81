"""The front end. Audio travels one way: bytes, 16 kHz blocks, analysed cells, Mel segments."""
