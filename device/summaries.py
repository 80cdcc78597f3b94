"""A board's records, put into words."""

from collections.abc import Mapping


def describe_board(identity: Mapping[str, str]) -> str:
    kind = {"pc": "a virtual", "qemu": "an emulated"}.get(identity["port"], "an")
    model = f"{int(identity['parameters']):,} parameters at {identity['bits']} bits, context {identity['context']}"
    return f"{kind} {identity['chip']}: {model}"


def describe_answer(identity: Mapping[str, str], stats: Mapping[str, str]) -> str:
    """Empty if its closing record did not come, or was garbled."""
    if not stats:
        return ""
    tokens = int(stats["tokens"])
    parts = [f"{tokens:,} token{'s' * (tokens != 1)}"]
    if "tokens_per_second" in stats:
        rate = float(stats["tokens_per_second"])
        parts.append(f"{rate:,.0f} a second on this PC" if identity["port"] == "pc" else f"{rate:,.1f} a second")
    elif identity["port"] == "qemu" and tokens > 1 and int(stats["ticks"]) and "confidence" not in stats:
        parts.append(f"{int(stats['ticks']) // (tokens - 1):,} instructions each")
    if "confidence" in stats:
        parts.append(f"confidence {float(stats['confidence']):.0%}")
    elif "seed" in stats:
        parts.append(f"seed {stats['seed']}")
    return ", ".join([*parts, "stopped"] if stats["reason"] == "interrupted" else parts)
