"""Work items, and running them on an engine."""
