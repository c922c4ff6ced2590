"""The commands, in the order in which `--help` lists them."""

import typer

from tyndall_hub.commands import (
    alerts,
    demo,
    estimate,
    export,
    import_,
    maintenance,
    rollout,
    serve,
    summary,
)

app = typer.Typer(
    help="Keep the record of a network of nodes, and show it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.command)
app.command("serve")(serve.command)
app.command("import")(import_.command)
app.command("export")(export.command)
app.command("summary")(summary.command)
app.command("estimate")(estimate.command)
app.command("alerts")(alerts.command)
app.command("pause")(maintenance.pause)
app.command("retire")(maintenance.retire)
app.command("resume")(maintenance.resume)
app.command("rollout")(rollout.command)
