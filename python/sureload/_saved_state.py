"""Refuses a saved state that is damaged, or whose position would mean something else here."""

import json
from collections.abc import Mapping
from typing import Any

from sureload._errors import SpecError

DAMAGED = "the saved state is damaged"
"""How the message for such a state starts, also where native code refuses it."""

START_AFRESH = 'to start that epoch again, call set_epoch(state["epoch"]) instead of loading it'

OrderSettings = Mapping[str, bool]
"""By the name of their arguments, the settings that decide which samples a position has passed."""


def plain_state(state: object) -> dict[str, Any]:
    """A copy that holds only what JSON does."""
    if not isinstance(state, Mapping):
        raise SpecError(f"{DAMAGED}: it is a {type(state).__name__}, and no dict")

    def plain(value: Any) -> Any:
        return dict(value) if isinstance(value, Mapping) else value.tolist()

    try:
        copied: dict[str, Any] = json.loads(json.dumps(dict(state), default=plain))
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise SpecError(f"{DAMAGED}: it holds what no state does ({error})") from None
    return copied


def require_settings(state: Mapping[str, Any], present: OrderSettings) -> None:
    """A setting that either side does not know is not compared."""
    saved = state.get("settings", {})
    if not isinstance(saved, dict) or not all(isinstance(v, bool) for v in saved.values()):
        raise SpecError(f'{DAMAGED}: it has no valid "settings"')
    for name, value in saved.items():
        if state.get("position") and present.get(name, value) != value:
            raise SpecError(
                f"the state was saved mid-epoch with {name}={value}, so its position means "
                f"something else here. Give this loader {name}={value} or, {START_AFRESH}"
            )
