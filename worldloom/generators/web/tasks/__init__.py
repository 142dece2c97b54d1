"""Task files in WebVoyager's and WebArena's layouts, run on the user's own sites."""
