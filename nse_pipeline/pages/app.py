"""The routes, and the guards around them."""

from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from nse_pipeline.pages.links import HOST
from nse_pipeline.quality.checks import check
from nse_pipeline.quality.page import render_page
from nse_pipeline.settings import Settings


def application(settings: Settings) -> Starlette:
    def report(request: Request) -> Response:
        asked = (request.query_params.get(name) for name in ("symbol", "start", "end"))
        return HTMLResponse(render_page(check(*asked, settings=settings), []))

    hosts = [HOST, "localhost", urlsplit(settings.pages_url or "").hostname or HOST]
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return Starlette(routes=[Route("/", report), Route("/report", report)], middleware=[guard])
