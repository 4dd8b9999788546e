"""The one list of datasets."""

from nse_pipeline.datasets.actions import ACTIONS
from nse_pipeline.datasets.bundle import BUNDLE
from nse_pipeline.datasets.delivery import DELIVERY
from nse_pipeline.datasets.history import HISTORY
from nse_pipeline.datasets.index_levels import INDEX_LEVELS
from nse_pipeline.datasets.listings import ETF_LISTINGS, LISTINGS
from nse_pipeline.datasets.members import MEMBERS
from nse_pipeline.datasets.mto import MTO
from nse_pipeline.datasets.prices import PRICES
from nse_pipeline.datasets.renames import RENAMES

# In the order in which a commit writes them, and in which an imported file's header is tried.
_ALL = (
    *(PRICES, DELIVERY, MTO, HISTORY),
    *(LISTINGS, ETF_LISTINGS, MEMBERS, RENAMES),
    *(ACTIONS, INDEX_LEVELS, BUNDLE),
)
DATASETS = {dataset.kind: dataset for dataset in _ALL}
ASKED_AS = {kind: dataset for dataset in _ALL for kind in (dataset.kind, *dataset.other_kinds)}
LAYOUTS = {
    layout.name: (dataset, layout)
    for dataset in DATASETS.values()
    for layout in (*dataset.layouts, *dataset.imported_layouts)
}
