"""The pages. All stand at one level, and name a site in the query, as its id may be any text."""

from fastapi import APIRouter, Depends

from tyndall_hub.web.pages import about, compare, login, nodes, overview, site, status, summaries
from tyndall_hub.web.visits import require_operator

READ = ["GET", "HEAD"]

public = APIRouter(include_in_schema=False)
public.add_api_route("/", overview.page, methods=READ)
public.add_api_route("/site", site.page, methods=READ)
public.add_api_route("/embed", site.embed, methods=READ)
public.add_api_route("/compare", compare.page, methods=READ)
public.add_api_route("/summaries", summaries.page, methods=READ)
public.add_api_route("/data", about.data, methods=READ)
public.add_api_route("/about", about.page, methods=READ)
public.add_api_route("/advisories.atom", about.feed, methods=READ)
public.add_api_route("/levels.css", about.stylesheet, methods=READ)
public.add_api_route("/login", login.page, methods=READ)
public.add_api_route("/login", login.form, methods=["POST"])
public.add_api_route("/logout", login.logout, methods=["POST"])
# A visitor is sent on to the site with that id.
public.add_api_route("/node", nodes.page, methods=READ)

for_operator = APIRouter(include_in_schema=False, dependencies=[Depends(require_operator)])
for_operator.add_api_route("/nodes", nodes.table, methods=READ)
for_operator.add_api_route("/alerts", status.alerts, methods=READ)
for_operator.add_api_route("/status", status.page, methods=READ)
