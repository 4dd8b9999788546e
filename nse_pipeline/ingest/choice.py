"""Which datasets the `DATASETS` setting allows."""

from nse_pipeline.datasets.catalog import DATASETS
from nse_pipeline.domain.requests import Schedule
from nse_pipeline.errors import UsageError
from nse_pipeline.settings import PREFIX, Settings


def chosen(settings: Settings, *schedules: type[Schedule]) -> list[str]:
    """The kinds that may be asked for, in the catalog's order: all, or those on these schedules."""
    extras = dict.fromkeys(dataset.extra for dataset in DATASETS.values() if dataset.extra)
    names = {name.lower() for name in (["all"] if settings.datasets is None else settings.datasets)}
    if unknown := names - {*extras, "all", "none"}:
        raise UsageError(
            "INVALID_SETTING",
            f"{PREFIX}DATASETS: '{min(unknown)}' is no dataset. Choose from {', '.join(extras)}; "
            "or write all or none.",
        )
    return [
        kind
        for kind, dataset in DATASETS.items()
        if (not dataset.extra or names & {dataset.extra, "all"})
        and (not schedules or isinstance(dataset.due, schedules))
    ]
