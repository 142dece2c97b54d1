"""Task files in WebVoyager's and WebArena's layouts, played on the user's own sites."""
