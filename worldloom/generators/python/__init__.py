"""`kind: python`: a list of tasks, with the user's class, tools or checker."""
