"""Sets up the order of a pass that has a seed or is resumed, and saves what that takes."""

import base64
import contextlib
import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import torch

from sureload import _native
from sureload._errors import SpecError
from sureload._saved_state import DAMAGED
from sureload.torch import _generators
from sureload.torch._messages import PassInfo
from sureload.torch._order import Order
from sureload.torch._parts import Parts

_ORDER_POSITION, _WORKERS_POSITION = -1, -2


def key_of(seed: int, epoch: int) -> int:
    """Seeds the generators that a sampler draws that epoch's order from."""
    return _native.random_key(seed, epoch, _ORDER_POSITION, 0)


def _pack(state: torch.Tensor) -> str:
    return base64.b64encode(zlib.compress(state.numpy().tobytes())).decode()


def _unpack(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=torch.uint8)


def _checksum(order: Mapping[str, Any]) -> str:
    return hashlib.blake2b(json.dumps(order, sort_keys=True).encode(), digest_size=4).hexdigest()


def seal(order: Mapping[str, Any]) -> dict[str, Any]:
    """With a checksum, since a key that is lost would resume in another order with no sign."""
    return {**order, "checksum": _checksum(order)}


def _is_generator(text: Any) -> bool:
    try:
        return bool(zlib.decompress(base64.b64decode(text)))
    except (TypeError, ValueError, zlib.error):
        return False


def _is_valid(name: str, value: Any) -> bool:
    match name:
        case "order" | "left_off":
            return isinstance(value, dict) and all(_is_valid(*item) for item in value.items())
        case "generators":
            return isinstance(value, dict) and all(map(_is_generator, value.values()))
        case "generator":
            return _is_generator(value)
        case "sampler_epoch" | "ended_sampler_epoch":
            return value is None or type(value) is int
        case "digest":
            return isinstance(value, str) and bool(re.fullmatch(r"(\d+:)?[0-9a-f]{16}", value))
    return name in ("workers_stay", "workers_wait") and isinstance(value, bool)


def unseal(state: Mapping[str, Any], streams: bool) -> dict[str, Any]:
    """The state's order. Raises if that is damaged, or lost from a state that was not edited."""
    order = state.get("order", {})
    if isinstance(order, dict):
        stored, order = order.get("checksum"), {k: v for k, v in order.items() if k != "checksum"}
        needed = state.get("position") and "checksum" in state and not streams
        whole = stored in (None, _checksum(order)) and ("sampler_epoch" in order or not needed)
        if whole and _is_valid("order", order):
            return order
    raise SpecError(f'{DAMAGED}, or is not of a guarded loader: it has no valid "order"')


def seal_generators(states: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return seal({"generators": {name: _pack(state) for name, state in states.items()}})


def unseal_generators(sealed: Any) -> dict[str, torch.Tensor]:
    """Raises if they are damaged."""
    packed = unseal({"order": sealed}, streams=False).get("generators", {})
    return {name: _unpack(text) for name, text in packed.items()}


def save_generators(parts: Parts, workers_stay: bool) -> dict[str, Any]:
    """The loader's and the sampler's own generators, as they are."""
    states = {name: _pack(g.get_state()) for name, g in parts.own_generators().items()}
    return {"generators": states, "workers_wait": workers_stay} if states else {}


def save_order(
    parts: Parts, order: Order, world_size: int, sampler_epoch: int | None, workers_stay: bool
) -> Any:
    """What it takes to draw an unfinished pass's order again, or to go on to the next epoch."""
    state: dict[str, Any] = {"sampler_epoch": sampler_epoch}
    # What an endless order knows of its start is of its first epoch.
    if order.origin is not None and not parts.period:
        state |= {"generator": _pack(order.origin), "workers_stay": not order.seed_drawn_between}
    if world_size == 1 and not order.draws_on and not parts.period:
        state["digest"] = order.digest()
    own = parts.own_generators()
    if "loader" in own:
        state["generators"] = {"loader": _pack(own["loader"].get_state())}
    if own:
        state["left_off"] = save_generators(parts, workers_stay)
    return state


def _draw_workers_seed(source: torch.Generator) -> None:
    torch.empty((), dtype=torch.int64).random_(generator=source)


def plan_order(
    parts: Parts, info: PassInfo, seeded: bool, saved: Mapping[str, Any], workers_stay: bool
) -> tuple[Order, torch.Generator]:
    """The order, started, and the generator for torch to seed the workers from."""
    if saved.get("sampler_epoch") is not None:
        parts.set_sampler_epoch(saved["sampler_epoch"])
    source, drawn_from = parts.generator or torch.default_generator, parts.order_generator()
    for_workers = torch.Generator(source.device)
    if seeded and (drawn_from is torch.default_generator or parts.generator_is_lent):
        key = key_of(info.seed, info.epoch)
        if drawn_from is not torch.default_generator:
            drawn_from.manual_seed(key)
        order = Order(parts, _generators.Private(key))
        order.start()
        for_workers.manual_seed(
            _native.random_key(info.seed, info.epoch, _WORKERS_POSITION, info.rank)
        )
    else:
        order = Order(parts)
        mid_epoch = "sampler_epoch" in saved
        if not mid_epoch:
            _restore_generators(parts, saved)
        with _generators.untouched() if "generator" in saved else contextlib.nullcontext():
            if "generator" in saved:
                drawn_from.set_state(_unpack(saved["generator"]))
            order.start()
            for_workers.set_state(source.get_state())
            if not saved.get("workers_stay", saved.get("workers_wait", workers_stay)):
                _draw_workers_seed(source)
                order.seed_drawn_between = order.drew_at_once
                if parts.workers and not seeded and not mid_epoch:
                    order.start()
            if "generator" in saved:
                order.pool()
        if mid_epoch:
            _restore_generators(parts, saved)
    return order, for_workers


def _restore_generators(parts: Parts, saved: Mapping[str, Any]) -> None:
    for name, generator in parts.own_generators().items():
        if name in saved.get("generators", {}):
            generator.set_state(_unpack(saved["generators"][name]))
