"""The API's description for people, made from its OpenAPI document."""

from fastapi import Request, Response

from tyndall_hub.web.dependencies import IndexDep
from tyndall_hub.web.rendering import render


def page(request: Request, index: IndexDep) -> Response:
    return render(request, "data.html", index=index, paths=request.app.openapi()["paths"])
