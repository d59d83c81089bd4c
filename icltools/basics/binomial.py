"""The exact binomial test."""


def chance_of_at_least(count: int, n: int, rate: float) -> float:
    """Its one-sided p-value."""
    from scipy.special import betainc

    return float(betainc(count, n - count + 1, rate)) if count else 1.0
