"""Headless Chromium behind blocking calls. It knows nothing of tasks or episodes."""
