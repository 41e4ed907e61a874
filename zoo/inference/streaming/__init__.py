"""Text while the audio is still arriving."""
