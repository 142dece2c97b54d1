"""Grading replies to samples: reading the answer out of a reply, and judging it by replay.

Throughout, a verdict of None means that the reply is unreadable: it gives no single answer.
"""
