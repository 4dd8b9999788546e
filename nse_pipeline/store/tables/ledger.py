"""What arrived, and what became of it."""

import sqlalchemy as sa

from nse_pipeline.store.tables.columns import Moment, Symbol, table

captures = table(
    "captures",
    key="id",
    optional="final_url http_status start end subject series instrument_id id_issuer currency "
    "day_first",
    id=Symbol,
    kind=sa.Text,
    source=sa.Text,
    retrieved_at=Moment,
    sha256=sa.Text,
    size=sa.BigInteger,
    final_url=sa.Text,
    http_status=sa.Integer,
    start=sa.Date,
    end=sa.Date,
    subject=sa.Text,
    series=sa.Text,
    instrument_id=sa.Text,
    id_issuer=sa.Text,
    currency=sa.Text,
    day_first=sa.Boolean,
)
loads = table(
    "loads",
    key="id",
    optional="failure_reason first_date last_date",
    id=sa.Integer,
    capture_id=Symbol,
    stored_at=Moment,
    layout=sa.Text,
    failure_reason=sa.Text,
    message=sa.Text,
    symbols=sa.JSON,
    rows_parsed=sa.Integer,
    rows_accepted=sa.Integer,
    rows_set_aside=sa.Integer,
    rows_rejected=sa.Integer,
    rejection_reasons=sa.JSON,
    inserted=sa.Integer,
    revised=sa.Integer,
    unchanged=sa.Integer,
    first_date=sa.Date,
    last_date=sa.Date,
    dataset=sa.Text,
    bars_of=sa.Text,
    overwritten=sa.Integer,
    era=sa.Integer,
    replaces=sa.Boolean,
)
rejections = table(
    "rejections",
    key="load_id line",
    optional="symbol day",
    load_id=sa.Integer,
    line=sa.Integer,
    reason=sa.Text,
    detail=sa.Text,
    symbol=Symbol,
    day=sa.Date,
    impossible=sa.Boolean,
)
