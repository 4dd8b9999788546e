"""Which addresses count as NSE's."""

from httpx import URL

from nse_pipeline.settings import Settings

NSE_DOMAINS = (".nseindia.com", ".nseindia.in")


def is_nse(url: str | URL) -> bool:
    return f".{URL(url).raw_host.decode('ascii').rstrip('.')}".endswith(NSE_DOMAINS)


def may_follow(source: str, target: URL, settings: Settings) -> bool:
    """A redirect stays within NSE's domains and the configured hosts, and never drops TLS."""
    if target.userinfo or target.scheme not in ("https", URL(source).scheme):
        return False
    configured = (URL(settings.site_url).netloc, URL(settings.files_url).netloc)
    return target.netloc in configured or (is_nse(target) and target.port is None)
