"""What the rounds still to do will take: episodes, frames, bytes and tokens."""
