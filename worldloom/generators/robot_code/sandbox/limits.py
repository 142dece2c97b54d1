"""What one program may use."""

from typing import Annotated

from pydantic import Field

from worldloom.core.settings import Count, Positive, Settings


class Limits(Settings):
    """For each turn's program. One that passes a limit is stopped and told why."""

    cpu_seconds: Count = 10
    """The most processor time that it may take."""
    wall_seconds: Positive = 60.0
    """Stops a program that sleeps. The time that the simulator takes does not count."""
    memory_mb: Annotated[int, Field(ge=256)] = 1024
    """Of address space, Python and NumPy included."""
    output_bytes: Annotated[int, Field(ge=200)] = 4000
    """Of longer output, the agent is shown the start and the end."""
    calls: Count = 500
    """The most calls to the robot."""
    simulated_seconds: Positive = 120.0
    """Once they have passed, calls that move the arm or wait are refused."""
