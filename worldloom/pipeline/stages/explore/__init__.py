"""The explore stage: a round's episodes."""
