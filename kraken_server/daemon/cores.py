"""Shares the daemon's cores between its campaigns."""


def split_cores(cores: int, limits: dict[str, int]) -> dict[str, int]:
    """Evenly, and within each campaign's limit. Each gets one, even if that is too many."""
    shares = {}
    by_limit = sorted(limits, key=lambda campaign: limits[campaign])
    for place, campaign in enumerate(by_limit):
        even = -(-cores // (len(limits) - place))
        shares[campaign] = max(1, min(limits[campaign], even))
        cores -= shares[campaign]
    return shares
