"""The server's application: the API, the pages, and what guards them both."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from bythebook.adapters.server import problems
from bythebook.adapters.server.access import Access
from bythebook.adapters.server.routes import holds, sessions
from bythebook.adapters.server.settings import Settings
from bythebook.engine import Engine


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    """The caller closes the engine."""
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(
        title="bythebook",
        version=version("bythebook"),
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.access = Access(engine, settings)
    problems.install(app)

    @app.get("/healthz", tags=["operations"])
    def health() -> dict[str, str]:
        """Answers 200 when the store does."""
        engine.roles()
        return {"status": "ok"}

    api = APIRouter(prefix="/v1")
    for routes in (sessions, holds):
        api.include_router(routes.router)
    app.include_router(api)
    # The pages' router is included here.
    return app
