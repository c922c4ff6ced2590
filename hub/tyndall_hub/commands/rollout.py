"""`tyndall-hub rollout`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tyndall_hub import config as settings
from tyndall_hub.commands import options
from tyndall_shared.errors import TyndallError
from tyndall_shared.model_card import Kind
from tyndall_shared.settings import overridden

if TYPE_CHECKING:
    from tyndall_hub.rollout import NodeRollout


def command(
    model: Annotated[
        Path | None,
        typer.Argument(help="A calibration, a forecaster, or `builtin` for each node's own make."),
    ] = None,
    node: options.NodesOption = None,
    rollback: Annotated[
        Kind | None, typer.Option(help="Undo the last roll-out of that kind of model.")
    ] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Make the private key, and print the public one.")
    ] = False,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The private key. By default in ~/.config/tyndall."),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, max=3600, metavar="SECONDS", help="For online nodes to reply.")
    ] = 90,
    broker: options.BrokerOption = None,
    username: Annotated[
        str | None, typer.Option(metavar="NAME", help="The operator's login at the broker.")
    ] = None,
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That login's password.")
    ] = None,
    store: options.StoreOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Send a signed model to all nodes or some. With no model, show who has what."""
    from tyndall_hub import rollout
    from tyndall_hub.rollout import keys
    from tyndall_hub.store import configured_store

    if sum(map(bool, (model, rollback, new_key))) > 1:
        raise TyndallError("give only one of a model, --rollback and --new-key")
    key = key or keys.default_path()
    if new_key:
        _show_new_key(key, keys.create(key))
        return
    if username and not password_file:
        raise TyndallError("--username needs --password-file")
    loaded = settings.load(config, store=store, broker=broker)
    mqtt = overridden(loaded.mqtt, username=username, password_file=password_file)
    if model:
        content, private_key = _read_model(model), keys.read(key)
        with configured_store(loaded, create=True) as opened:
            results = rollout.send(opened, mqtt, content, node, private_key, wait)
    else:
        with configured_store(loaded, create=False) as opened:
            if not rollback:
                fresh = None
                try:
                    fresh = rollout.refresh(opened, mqtt)
                except TyndallError as error:
                    print(f"This may be out of date: {error}", file=sys.stderr)
                results = rollout.status(opened, fresh)
                _show([each for each in results if not node or each.node in node])
                return
            results = rollout.roll_back(opened, mqtt, rollback, node, keys.read(key), wait)
    _show(results)
    if any(each.state == "refused" for each in results):
        raise typer.Exit(1)


def _show_new_key(path: Path, public_key: str) -> None:
    print(f"Wrote the private key to {path}. Keep it secret, and keep a copy.")
    print("`add-node` passes its public half on. For any other node, add this to its settings:\n")
    print(f'[rollout]\npublic_key = "{public_key}"')


def _read_model(path: Path) -> bytes | None:
    from tyndall_shared.runner import Model

    if str(path) == "builtin":
        return None
    Model.load(path)  # Its errors name the file.
    return path.read_bytes()


def _show(results: "list[NodeRollout]") -> None:
    if not results:
        print("No model has been rolled out.")
        return
    width = max(len(each.node) for each in results)
    for each in results:
        model = f"{each.model} ({each.name})" if each.model else "its own"
        reason = f": {each.reason}" if each.reason else ""
        print(f"{each.node:{width}}  {each.state:9}  {each.kind} {model}{reason}")
    counts = Counter(each.state for each in results)
    print(", ".join(f"{count} {state}" for state, count in sorted(counts.items())))
    if counts["replaced"]:
        print("To have a replaced model back, roll it out again.")
