"""Generated sites. They have no scripts and keep all state in the address, so they replay."""
