"""Running an agent's program where it can do nothing but compute, print and call the robot.

`confinement` builds the command that shuts it in, `guest` is what runs inside, and `session` is the
other end of its pipes.
"""
