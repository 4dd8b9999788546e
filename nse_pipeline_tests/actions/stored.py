"""What the test's home holds about corporate actions."""

from nse_pipeline.domain.actions import distinct
from nse_pipeline.domain.days import EARLIEST, LATEST
from nse_pipeline.loading.storage import Storage
from nse_pipeline.store import actions


def standing(*symbols):
    with Storage(None).database.read() as connection:
        return actions.standing(connection, EARLIEST, LATEST, symbols or None)


def applied(symbol="AAA"):
    """Each effect that counts, as its ex-date, its kind and its ratio or sum."""
    return [
        (action.ex_date, effect.kind, effect.ratio or effect.amount)
        for action in distinct(standing(symbol))
        for effect in action.effects
    ]


def coverage():
    with Storage(None).database.read() as connection:
        return actions.coverage(connection)
