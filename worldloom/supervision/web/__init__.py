"""Dataset kinds made from visited web pages."""
