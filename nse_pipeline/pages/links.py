"""The address of each page. It imports no web library, so Dagster's steps can use it."""

from dataclasses import dataclass
from datetime import date
from urllib.parse import quote, urlencode

from nse_pipeline.domain.findings import Finding
from nse_pipeline.settings import Settings

HOST = "127.0.0.1"  # the pages have no login
PORT = 3001  # the one after Dagster's


@dataclass(frozen=True)
class Links:
    base: str = ""

    @classmethod
    def of(cls, settings: Settings, port: int = PORT) -> "Links":
        """Where users reach the pages: at PAGES_URL, or else on loopback at `port`."""
        return cls(settings.pages_url or f"http://{HOST}:{port}")

    def market(self) -> str:
        return f"{self.base}/"

    def report(
        self, start: date | None = None, end: date | None = None, symbol: str | None = None
    ) -> str:
        return self._with("report", symbol=symbol, start=start, end=end)

    def share(self, symbol: str) -> str:
        return f"{self.base}/share/{quote(symbol, safe='', errors='replace')}"

    def bar(self, symbol: str, day: date | str) -> str:
        return f"{self.share(symbol)}/{day}"

    def finding(self, finding: Finding) -> str:
        """The page that shows most about it."""
        if finding.symbol is None:
            return self.report(finding.start, finding.end)
        return self.bar(finding.symbol, finding.end)

    def _with(self, page: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        return f"{self.base}/{page}{'?' if given else ''}{given}"
