"""The diagnose stage: whether reasoning depends on its input."""
