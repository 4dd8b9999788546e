"""The gate that an instrument's metadata must pass before NSE is asked for its history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nse_pipeline.domain.identity import as_global_id
from nse_pipeline.errors import InstrumentError

EXCHANGES = ("NSE", "XNSE")


@dataclass(frozen=True)
class Resolved:
    global_instrument_id: str
    id_issuer: str
    provider_symbol: str
    currency: str


def pass_gate(
    metadata: Mapping[str, Any], name: str, instrument_id: str, id_issuer: str
) -> Resolved:
    def refuse(reason: str, cause: str, step: str = "Correct it in the portfolio service.") -> Any:
        raise InstrumentError(reason, f"{name} {cause}. {step}")

    if as_global_id(_word(metadata, "globalInstrumentId")) != instrument_id:
        refuse("IDENTITY_MISMATCH", "was answered with another instrument's metadata")
    if (
        _word(metadata, "status") != "ACTIVE"
        or _word(metadata, "assetType") != "EQUITY"
        or _word(metadata, "country") not in ("IN", "IND", "INDIA")
        or _word(metadata, "primaryExchange") not in EXCHANGES
    ):
        refuse(
            "UNSUPPORTED_INSTRUMENT",
            "is not an active Indian equity on NSE",
            "`nse-pipeline sync SYMBOL` loads ETFs and delisted shares from the market files.",
        )
    listed = metadata.get("providerMappings")
    mappings = [
        mapping
        for mapping in (listed if isinstance(listed, list) else [])
        if isinstance(mapping, dict) and _word(mapping, "provider") == "NSE"
    ]
    if len(mappings) != 1:
        refuse("NO_UNAMBIGUOUS_NSE_MAPPING", f"has {len(mappings)} NSE mappings, not one")
    mapping = mappings[0]
    if (
        _word(mapping, "status") not in ("VERIFIED", "RESOLVED")
        or _word(mapping, "resolutionSource") == "BROKER_IMPORT_IDENTITY"
        or _word(mapping, "active") == "FALSE"
    ):
        refuse("NO_TRUSTED_NSE_MAPPING", "has an NSE mapping that is unverified or inactive")
    symbol = _word(mapping, "providerSymbol")
    if not (symbol and symbol.isprintable()) or _word(mapping, "exchange") not in ("", *EXCHANGES):
        refuse("INVALID_NSE_MAPPING", "has an NSE mapping with no symbol, or for another exchange")
    currencies = {_word(metadata, "currency"), _word(mapping, "currency")} - {""}
    if len(currencies) != 1:
        refuse("MISSING_OR_AMBIGUOUS_CURRENCY", f"has {len(currencies)} currencies, not one")
    return Resolved(instrument_id, id_issuer, symbol, currencies.pop())


def _word(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    return str(value).strip().upper() if isinstance(value, str | bool) else ""
