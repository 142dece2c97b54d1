"""Dataset kinds made from the pages that episodes went through. They need no browser."""
