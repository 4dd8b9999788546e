"""The full bhavcopy: every share's prices again, with delivery and the average price."""

from datetime import date

from nse_pipeline.datasets.dataset import Dataset
from nse_pipeline.domain.requests import EachSession
from nse_pipeline.formats.bars import read_bars
from nse_pipeline.formats.layouts import bar_layout
from nse_pipeline.store import bars

FULL = bar_layout("full", "market", date="date1", ignored="turnover lacs|deliv per")

DELIVERY = Dataset(
    kind="delivery",
    title="delivery",
    host="files",
    path=lambda request: f"/products/content/sec_bhavdata_full_{request.day:%d%m%Y}.csv",
    due=EachSession(date(2019, 9, 30)),
    layouts=[FULL],
    read=read_bars,
    write=bars.learn,
    extra="delivery",
)
