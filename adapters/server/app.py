"""The server's application: the API, the pages, and what guards them both."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.routing import Route

from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Access
from bythebook.adapters.server.background import Background
from bythebook.adapters.server.guard import OPENAPI, Guard
from bythebook.adapters.server.mcp import Mcp
from bythebook.adapters.server.metrics import Metrics, ScrapingInOutages, Timing
from bythebook.adapters.server.routes import endpoints, tools, upkeep
from bythebook.adapters.server.settings import Settings
from bythebook.adapters.web import site
from bythebook.engine import Engine


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    """The caller closes the engine."""
    access, metrics = Access(engine, settings), Metrics(engine)
    mcp, background = Mcp(access), Background(engine, settings, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with mcp.manager.run(), background.running():
            yield

    app = FastAPI(
        title="bythebook",
        version=version("bythebook"),
        openapi_url=OPENAPI,
        docs_url=None,  # FastAPI's own documentation pages load scripts from another host
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.state.access, app.state.metrics, app.state.background = access, metrics, background
    app.add_middleware(Guard, access)
    app.add_middleware(ScrapingInOutages, metrics)
    app.add_middleware(Timing, metrics)
    problems.install(app)

    app.include_router(upkeep.router, responses=problems.DOCUMENTED)
    for router in (tools.router, endpoints.router()):
        app.include_router(router, prefix="/v1", responses=problems.DOCUMENTED)
    app.router.routes.append(Route("/mcp", mcp, name="mcp"))
    site.install(app)
    return app
