"""Whether reasoning depends on its input, or has collapsed into templates."""
