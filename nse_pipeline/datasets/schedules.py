"""When each dataset of the catalog is due."""

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.requests import DELIVERY, EachSession

SCHEDULES = {kind: dataset.due for kind, dataset in DATASETS.items()}
DAILY_KINDS = [kind for kind, due in SCHEDULES.items() if isinstance(due, EachSession)]
# A day has its delivery from any one of these.
DELIVERY_KINDS = [
    kind
    for kind, due in SCHEDULES.items()
    if isinstance(due, EachSession) and DELIVERY in (kind, due.in_place_of)
]
