"""Finding the class behind a `kind`: built in, installed as an entry point, or named by path."""

import copy
import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from worldloom.core.errors import InputError, suggest
from worldloom.core.references import expanded, is_secret_field, variables_in
from worldloom.core.settings import Settings, is_marked, refusal
from worldloom.core.util.numbers import validate


class Plugin(Settings):
    """A part chosen by `kind`. Its fields are its recipe keys and its methods do its work."""

    kind: str = ""
    """A built-in or installed kind, or `my_package.module:Name`."""

    @property
    def modules(self) -> Sequence[str]:
        """The modules that these settings name. A stored run needs trust to have them imported."""
        return ()

    @property
    def needs_trust(self) -> str | None:
        """What these settings do that a stored run may choose only if the user trusts it."""
        return f"names the module {self.modules[0]}" if self.modules else None

    def self_check(self) -> str | None:
        """Try out what this part needs from the machine, for `worldloom doctor`.

        Override it to start the simulator or reach the service once. Return what worked, or raise
        an error that gives the remedy. It runs in a worker process, under a deadline.
        """
        return None


P = TypeVar("P", bound=Plugin)

# False while a stored run's settings are rebuilt, for the kinds that lie within them.
_trusted = ContextVar("trusted", default=True)


@contextmanager
def trusting(trusted: bool) -> Iterator[None]:
    """Without trust, settings that are parsed within this may name no module as their kind."""
    before = _trusted.set(trusted)
    try:
        yield
    finally:
        _trusted.reset(before)


class UntrustedKindError(InputError):
    """A stored run names a module, which is not imported unless the user trusts the run."""


@dataclass(frozen=True)
class Family(Generic[P]):
    """All kinds of one part. Packages add theirs to the entry point group `worldloom.<name>`."""

    name: str
    base: type[P]
    built_in: dict[str, str]

    def find(self, kind: str, *, trusted: bool = True) -> type[P]:
        path = self.built_in.get(kind) or self._installed().get(kind)
        if path is None and ":" not in kind:
            raise InputError(f"unknown kind '{kind}'; {suggest(kind, self.kinds())}")
        if path is None and not trusted:
            raise UntrustedKindError(f"the kind '{kind}' is a module path")
        module, _, name = (path or kind).partition(":")
        try:
            plugin_class = getattr(importlib.import_module(module), name)
        except Exception as error:
            raise InputError(f"cannot load '{kind}': {type(error).__name__}: {error}") from error
        if not (isinstance(plugin_class, type) and issubclass(plugin_class, self.base)):
            raise InputError(f"'{kind}' is not a subclass of {self.base.__name__}")
        return plugin_class

    def kinds(self) -> list[str]:
        return sorted({*self.built_in, *self._installed()})

    def parse(self, section: Any) -> P:
        """Validate a section of a recipe. A bare name stands for that kind with its defaults."""
        if isinstance(section, self.base):
            return section
        if isinstance(section, str):
            section = {"kind": section}
        if not isinstance(section, dict):
            example = next(iter(self.built_in), "my_module:Name")
            raise refusal(f"should be a mapping such as {{kind: {example}}}, not {section!r}")
        kind = section.get("kind")
        if not isinstance(kind, str):
            raise refusal(f"needs a `kind`; choose from: {', '.join(self.kinds())}")
        if kind.lower() in self.built_in:
            kind = kind.lower()
        try:
            plugin_class = self.find(kind, trusted=_trusted.get())
        except UntrustedKindError:
            raise
        except InputError as error:
            raise refusal(str(error), "kind") from error
        return plugin_class.model_validate({**section, "kind": kind})

    def restore(self, stored: dict[str, Any], *, trusted: bool) -> P:
        """Rebuild settings from a stored run.

        A run is data: without trust, it may not choose what is imported or which variable is read.
        """
        with trusting(trusted):
            plugin_class = self.find(stored["kind"], trusted=trusted)
            restored = validate(plugin_class, _with_variables(plugin_class, stored, trusted))
        if restored.needs_trust and not trusted:
            raise UntrustedKindError(f"'{restored.kind}' {restored.needs_trust}")
        return restored

    def _installed(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=f"worldloom.{self.name}")}


def _with_variables(kind: type[Plugin], stored: dict[str, Any], trusted: bool) -> dict[str, Any]:
    """An operational key whose variable is not read takes its default."""
    section = copy.deepcopy(stored)
    for name, field in kind.model_fields.items():
        if (key := field.alias or name) not in section:
            continue
        if trusted:
            section[key] = expanded(section[key], key, is_secret=is_secret_field(field))
        is_optional = is_marked(field, "operational") and not field.is_required()
        if is_optional and variables_in(str(section[key])):
            del section[key]
    return section
