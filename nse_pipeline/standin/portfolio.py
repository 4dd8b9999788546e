"""What the portfolio service answers."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from nse_pipeline.standin.market import Company
from nse_pipeline.standin.server import Answer, Request

INSTRUMENTS = "/api/v1/instruments/"
IDENTITY_HEADERS = {
    "X-AIP-User-Id": "5eed1d00-0000-4000-8000-00000000cafe",
    "X-AIP-User-Issuer": "stand-in-issuer",
    "X-AIP-User-Subject": "stand-in-subject",
}


def metadata(company: Company, instrument_id: str) -> dict[str, Any]:
    """An active share with one trusted NSE mapping."""
    mapping = {
        "provider": "NSE",
        "providerSymbol": company.symbol,
        "providerInstrumentId": company.isin,
        "exchange": "NSE",
        "currency": "INR",
        "status": "VERIFIED",
        "resolutionSource": "OFFICIAL_NSE_NIFTY500",
        "confidence": 1,
    }
    return {
        "globalInstrumentId": instrument_id,
        "canonicalName": company.name,
        "isin": company.isin,
        "assetType": "EQUITY",
        "currency": "INR",
        "country": "IN",
        "primaryExchange": "NSE",
        "primarySymbol": company.symbol,
        "status": "ACTIVE",
        "providerMappings": [mapping],
    }


def answer(request: Request, instruments: Mapping[str, object]) -> Answer:
    if not _identified(request):
        return Answer(401)
    if (found := instruments.get(request.path.removeprefix(INSTRUMENTS))) is None:
        return Answer(404)
    return Answer(200, json.dumps(found).encode(), {"Content-Type": "application/json"})


def _identified(request: Request) -> bool:
    try:
        UUID(request.headers.get("x-aip-user-id", ""))
    except ValueError:
        return False
    return all(request.headers.get(name.lower()) for name in IDENTITY_HEADERS)
