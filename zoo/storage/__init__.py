"""What is kept on disk: exports, workdirs and their checkpoints."""
