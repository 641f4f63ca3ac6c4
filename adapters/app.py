"""The server's application: the API, the pages, and what guards them both."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp

from bythebook.adapters.server import api
from bythebook.adapters.server.access import Access
from bythebook.adapters.server.background import Background
from bythebook.adapters.server.guard import Guard
from bythebook.adapters.server.mcp import Mcp
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from bythebook.adapters.web import site
from bythebook.engine import Engine


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    """The caller closes the engine."""
    access, metrics = Access(engine, settings), Metrics(engine)
    mcp, background = Mcp(access), Background(engine, settings, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with mcp.running(), background.running():
            yield

    class App(FastAPI):
        def build_middleware_stack(self) -> ASGIApp:
            """The API passes none of FastAPI's own layers, which are there for the pages."""
            return Guard(super().build_middleware_stack(), api.router(access, mcp), access, metrics)

    app = App(openapi_url=None, lifespan=lifespan)
    app.state.access, app.state.metrics, app.state.background = access, metrics, background
    site.install(app)
    return app
