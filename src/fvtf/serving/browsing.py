"""What the page shows beside the model's answers: users, items, histories and thumbnails."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from fvtf.pipeline.api import Recommender
from fvtf.serving.bodies import Id
from fvtf.serving.examples import examples
from fvtf.serving.following import Follower
from fvtf.serving.limits import MAX_ID, MAX_K
from fvtf.serving.receiving import StrictRoute

Search = Annotated[str, Query(max_length=MAX_ID, description="Part of an id or a title, in any case.")]
Offset = Annotated[int, Query(ge=0, le=2**31)]
Limit = Annotated[int, Query(ge=1, le=MAX_K)]
Ids = Annotated[list[Id] | None, Query(max_length=MAX_K, description="Only these ids, in this order.")]
JPEG: dict[str, Any] = {"content": {"image/jpeg": {}}}


def browsing(model: Recommender, follower: Follower) -> APIRouter:
    router = APIRouter(tags=["Browse"], route_class=StrictRoute, dependencies=[Depends(follower.catch_up)])

    @router.get("/model", summary="What is being served")
    def about() -> dict[str, Any]:
        """`relative` says that the model learned from clicks alone, so its scores are not probabilities."""
        return model.browse.about()

    @router.get("/users", summary="Search the users")
    def users(q: Search = "", user: Ids = None, offset: Offset = 0, limit: Limit = 50) -> dict[str, Any]:
        return model.browse.search("user", q, ids=user, offset=offset, limit=limit)

    @router.get("/items", summary="Search the catalogue")
    def items(q: Search = "", item: Ids = None, offset: Offset = 0, limit: Limit = 50) -> dict[str, Any]:
        """Delisted items appear only when they are asked for by id."""
        return model.browse.search("item", q, ids=item, offset=offset, limit=limit)

    @router.get("/history", summary="A user's past")
    def history(user: Id, offset: Offset = 0, limit: Limit = 50) -> dict[str, Any]:
        """The distinct items that the user liked, and those that the user passed over, the latest first."""
        return model.browse.history(user, offset=offset, limit=limit)

    @router.get("/thumbnail", summary="An item's picture", response_class=Response, responses={200: JPEG})
    def thumbnail(item: Id) -> Response:
        if (picture := model.browse.thumbnail(item)) is None:
            raise HTTPException(404, "The model holds no picture of this item.")
        return Response(picture, media_type="image/jpeg")

    @router.get("/examples", summary="The examples of this page")
    def examples_of_calls() -> dict[str, Any]:
        """They hold the model's own ids, so they are not in openapi.json, which needs no token."""
        return examples(model)

    return router
