"""Reading a stored run, and writing the files that describe it."""
