"""Resolve: from a name to the symbol that NSE may be asked for, through the gate."""

from collections.abc import Mapping
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from nse_pipeline.domain.gate import Resolved, pass_gate
from nse_pipeline.domain.identity import Directory, Instrument, as_global_id, clean_name
from nse_pipeline.errors import InstrumentError, TransportError
from nse_pipeline.ingest.home import Home
from nse_pipeline.ingest.lists import Lists, current_lists
from nse_pipeline.sources.portfolio import fetch_metadata


def resolve(home: Home, name: str, identity_headers: Mapping[str, str] | None = None) -> Resolved:
    return Resolver(home, identity_headers).resolve(name)


class Resolver:
    """Resolves any number of names on one reading of the lists."""

    def __init__(self, home: Home, identity_headers: Mapping[str, str] | None = None) -> None:
        self._home, self._headers = home, identity_headers
        self.lists = Lists() if home.settings.portfolio_url else current_lists(home)
        self.directory: Directory = home.directory()
        self._listed = {
            self.directory.get(listing.isin) or self.directory.get(listing.symbol): listing
            for listing in self.lists.listed
        }

    def resolve(self, name: str) -> Resolved:
        name = clean_name(name)
        instrument = self.directory.get(name)
        if not self._home.settings.portfolio_url:
            return self._from_lists(name, instrument)
        global_id = as_global_id(name) or _portfolio_id(instrument)
        if global_id is None:
            raise self.directory.unknown(
                name, "With a portfolio service, fetch it by its global instrument id first."
            )
        metadata = fetch_metadata(self._home.settings, global_id, self._headers)
        return pass_gate(metadata, name, global_id, "portfolio")

    def _from_lists(self, name: str, instrument: Instrument | None) -> Resolved:
        listing = self._listed.get(instrument)
        if listing is None and self.lists.failures:
            failure = self.lists.failures[-1]
            message = f"NSE's lists are needed to find {name}. {failure.message}"
            if isinstance(failure, TransportError):
                reason = failure.reason.replace("FILE_", "IDENTITY_")
                raise TransportError(reason, message, failure.status, failure.url)
            raise InstrumentError(failure.reason, message)
        if instrument is None:
            raise self.directory.unknown(
                name,
                "NSE's lists hold no ETFs or delisted shares: `nse-pipeline sync` loads those.",
            )
        # An id that users have seen is kept. A new one is the same in every home.
        seed = f"nse:{listing and (listing.isin or listing.symbol)}"
        seen = as_global_id(name) or _portfolio_id(instrument)
        first = instrument.ids[0].id if instrument.ids else str(uuid5(NAMESPACE_OID, seed))
        metadata: dict[str, Any] = {
            "globalInstrumentId": seen or first,
            "status": "ACTIVE" if listing else "UNLISTED",
            "assetType": "EQUITY",
            "country": "IN",
            "primaryExchange": "NSE",
            "currency": "INR",
            "providerMappings": [
                {
                    "provider": "NSE",
                    "status": "VERIFIED",
                    "providerSymbol": listing and listing.symbol,
                }
            ],
        }
        return pass_gate(metadata, name, seen or first, "nse")


def _portfolio_id(instrument: Instrument | None) -> str | None:
    ids = instrument.ids if instrument else []
    return next((known.id for known in reversed(ids) if known.issuer == "portfolio"), None)
