"""Each stage cuts its work into tasks, and turns their records into one manifest."""
