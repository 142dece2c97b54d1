"""The GPU renderer: OpenGL through EGL, with no display.

`devices` finds the worker's card, `context` draws on it, `guard` lets no frame out that a failing
driver drew, and `probe` tries all this first in a process whose crash does no harm.
"""
