"""`spatial_questions`: questions about the objects in a view or a walkthrough."""
