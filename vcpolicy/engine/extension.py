"""What a package registers under the entry-point group `vcpolicy`: a plugin or a solver."""

from __future__ import annotations

import pluggy

from vcpolicy.engine.arguments import ArgumentsT, Configurable

hookimpl = pluggy.HookimplMarker("vcpolicy")


class Plugin(Configurable[ArgumentsT]):
    """States rules through methods marked `@hookimpl`."""


class Solver(Configurable[ArgumentsT]):
    """Chooses nodes within the rules."""
