"""Turns the findings of the one `check()` into a result for each check and partition."""

from collections.abc import Iterator, Mapping, Sequence

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from nse_pipeline.domain.findings import CHECKS, Finding
from nse_pipeline.orchestration.defs.metadata import findings_table
from nse_pipeline.settings import Settings
from nse_pipeline.sources.webhook import notify

Findings = Mapping[str, Sequence[Finding]]  # by partition

_OTHERS = "other_checks"
_NAMED = {
    "instrument_bars": ("ohlc_range", "rejected_rows", "instrument_gap"),
    "market_bars": ("ohlc_range", "rejected_rows", "missing_session"),
}
_MEANING = CHECKS | {
    _OTHERS: "No other check finds an error: turnover, delivery, or a session's count of rows."
}


def specs(asset: str, partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=_MEANING[name], partitions_def=partitions)
        for name in (*_NAMED[asset], _OTHERS)
    ]


def results(
    instance: dg.DagsterInstance, asset: str, findings: Findings
) -> Iterator[dg.AssetCheckEvaluation | dg.Output[None]]:
    """What a step yields. An AssetCheckResult would do, but over a range it names no partition."""
    yield from evaluations(instance, asset, findings)
    yield from (dg.Output(None, f"{asset}_{name}") for name in (*_NAMED[asset], _OTHERS))


def evaluations(
    instance: dg.DagsterInstance, asset: str, findings: Findings
) -> Iterator[dg.AssetCheckEvaluation]:
    """Call it once the partitions are materialized: each result points to its materialization."""
    key, named = dg.AssetKey(asset), _NAMED[asset]
    wanted = dg.AssetRecordsFilter(key, asset_partitions=list(findings))
    targets = {
        r.partition_key: Target(storage_id=r.storage_id, run_id=r.run_id, timestamp=r.timestamp)
        for r in reversed(instance.fetch_materializations(wanted, len(findings)).records)
    }
    for partition, found in findings.items():
        faults = {n: [f for f in found if f.check == n and f.severity != "info"] for n in named}
        faults[_OTHERS] = [f for f in found if f.check not in named and f.severity == "error"]
        for name, rows in faults.items():
            mild = bool(rows) and all(row.severity != "error" for row in rows)
            yield dg.AssetCheckEvaluation(
                key,
                name,
                passed=not rows,
                metadata={"findings": len(rows), "rows": findings_table(rows)} if rows else {},
                target_materialization_data=targets.get(partition),
                severity=dg.AssetCheckSeverity.WARN if mild else dg.AssetCheckSeverity.ERROR,
                blocking=False,
                partition=partition,
            )


def tell_errors(settings: Settings, run_id: str, subject: str, findings: Findings) -> bool:
    """Tells the webhook of the errors, in one message. True if there were any."""
    errors = list({f: 0 for found in findings.values() for f in found if f.severity == "error"})
    if errors:
        names, first = sorted({error.check for error in errors}), errors[0]
        text = (
            f"{subject} failed {', '.join(names)}. The first of {len(errors)}: "
            f"{first.symbol or 'market'} {first.end}: {first.message}"
        )
        notify(settings, "check_failed", text, run_id=run_id, checks=names)
    return bool(errors)
