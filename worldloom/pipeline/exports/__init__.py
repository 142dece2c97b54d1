"""Writing a run's rows in the formats that other trainers load.

A format is a function of an `Export`, which offers the run, the selection, its samples in a mixed
order and the destination. `formats` lists them.
"""

from worldloom.pipeline.exports.formats import FORMATS

__all__ = ["FORMATS"]
