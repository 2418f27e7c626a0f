"""Tokens that are missing, and input whose tokens a model cannot be said to know."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from ._arrays import Array

# With fewer tokens than this, a sentence may well hold no known word.
_LONG = 30
# A few words may start with a capital, or be shouted.
_FEW_RECASED = 8


def is_missing(token: Any) -> bool:
    try:
        return token is None or bool(token != token)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself.
        return True


def refuse_unseen(
    tokens: list[Any], counts: Array, known: Collection[Any], *, growing: bool = False
) -> None:
    """Refuse input that would be scored as noise, given its distinct tokens' counts.

    Most of it may be known tokens in another form, such as "a" for "A", "0" for 0 or
    2.3 for 2. Or, unless the alphabet is `growing`, it may be long and wholly new.
    """
    unseen = {t: n for t, n in zip(tokens, counts.tolist()) if n and t not in known}
    n_unseen, total = sum(unseen.values()), counts.sum()
    if 2 * n_unseen <= total or not known:
        return
    forms = {_plain_form(token): token for token in known}
    is_whole = all(isinstance(token, Real) and token % 1 == 0 for token in known)
    twins = {t: forms[form] for t in unseen if (form := _plain_form(t)) in forms}
    if is_whole:
        fractions = [t for t in unseen if isinstance(t, float) and t % 1]
        twins |= dict.fromkeys(fractions, next(iter(known)))
    if twins:
        token, twin = max(twins.items(), key=lambda pair: unseen[pair[0]])
        least = _FEW_RECASED if isinstance(token, str) and isinstance(twin, str) else 2
        if sum(map(unseen.__getitem__, twins)) >= max(least, total // 2 + 1):
            raise ValueError(
                f"Most tokens of X were never seen in fit, because they have another "
                f"form: X holds {token!r} where the model knows {twin!r}. Convert X to "
                "the case and type of the training data."
            )
    if not growing and n_unseen == total >= _LONG and len(unseen) > 1:
        raise ValueError(
            f"None of the {total} tokens of X was seen in fit, so the model can say "
            f"nothing of them. X holds {list(unseen)[:5]}, and the model knows "
            f"{list(known)[:5]}. Code X as the training data were coded."
        )


def _plain_form(token: Any) -> Any:
    """Return what is left of a token without its type, case and surrounding space."""
    if isinstance(token, bytes):
        token = token.decode(errors="replace")
    if isinstance(token, bool | np.bool_):
        token = str(token)
    if not isinstance(token, str):
        return token
    try:
        return float(token)
    except ValueError:
        return token.strip().casefold()
