"""Says whether two variants of a target, given one input, have shown the same bug."""

from kraken_server.triage import kinds
from kraken_server.triage.names import bare_name
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.signature import NO_RULES


def clarity(sighting: Sighting) -> tuple[bool, bool, int]:
    """The highest is nearest to the cause. In a tie, the fast build speaks."""
    return sighting.kind in kinds.MEMORY_ERRORS, sighting.by_sanitizer, -sighting.fault.variant


def share_a_function(one: Sighting, other: Sighting) -> bool:
    ours, theirs = (set(each.signature(NO_RULES).functions) for each in (one, other))
    return bool(ours & theirs)


def are_one_bug(one: Sighting, other: Sighting) -> bool:
    """An input can also pass through one bug, which only a sanitizer sees, and die of another."""
    effect, cause = sorted((one, other), key=clarity)
    both = {cause.kind, effect.kind}
    if len(both) == 1:
        return not cause.by_sanitizer or share_a_function(cause, effect)
    if both == {kinds.STACK_OVERFLOW, kinds.TIMEOUT}:  # recursion that the optimiser made a loop
        return share_a_function(cause, effect)
    if not cause.by_sanitizer or both & {kinds.LEAK, kinds.TIMEOUT, kinds.OUT_OF_MEMORY}:
        return False
    if effect.is_wild and cause.kind in kinds.MEMORY_ERRORS:
        return True
    is_same_place = share_a_function(cause, effect) or _may_have_inlined(effect, cause)
    return is_same_place and (effect.kind != kinds.ABORT or effect.is_wild)


def _may_have_inlined(effect: Sighting, cause: Sighting) -> bool:
    """Merged code has no line, and so does not say what was inlined there."""
    callers = {bare_name(frame.function) for frame in cause.blame(NO_RULES)}
    return any(not f.line and bare_name(f.function) in callers for f in effect.blame(NO_RULES)[:1])
