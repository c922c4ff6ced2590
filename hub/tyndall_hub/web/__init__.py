"""The dashboard and its read-only API. `views` holds what both show, so each is computed once.

Views reach sites through `views.record.Record`, which hands a visitor only what is public.
"""

from tyndall_hub.web.app import create_app

__all__ = ["create_app"]
