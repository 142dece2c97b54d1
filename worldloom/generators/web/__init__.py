"""Web agents in a real browser: on generated sites, on the user's own, and on MiniWoB's tasks."""
