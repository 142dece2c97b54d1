"""Refusing `render: {backend: gl}` where it cannot work, before any work is paid for."""

import logging

from worldloom.core.errors import InputError
from worldloom.engines.local import Local
from worldloom.pipeline.planning.plan import Plan
from worldloom.render.gl.probe import check_installed, probe_gl

_KEY = ("render", "backend")


def check_renderer(plan: Plan) -> None:
    if plan.recipe.render.backend == "gl":
        try:
            check_installed()
        except InputError as error:
            raise plan.error(_KEY, str(error)) from error


def probe_renderer(plan: Plan) -> None:
    """Only local workers share the driver's cards. Every worker probes for itself as well."""
    if plan.recipe.render.backend == "gl" and isinstance(plan.recipe.engine, Local):
        try:
            card = probe_gl()
        except InputError as error:
            raise plan.error(_KEY, f"{error}; or use `cpu`") from error
        if card.is_software:
            logging.getLogger("worldloom").warning(
                "render.backend: there is no GPU, so %s will draw; `cpu` is faster", card.name
            )
