"""The style sheet, the scripts and the icon."""

from fastapi import HTTPException, Response

from bythebook.adapters.web.rendering import static_files
from bythebook.adapters.web.routing import page_router

router = page_router()

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    media_type = _TYPES.get(name.rpartition(".")[2])
    if media_type is None or name not in static_files():
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(static_files()[name], headers=headers, media_type=media_type)
