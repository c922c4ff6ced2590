"""The report of `tune`: the calibration paper's Figure 5."""

from collections.abc import Sequence

import plotly.graph_objects as go

from tyndall_trainer.papers.tuning import Trial
from tyndall_trainer.report import charts
from tyndall_trainer.report.page import render


def tuning_report(ranked: Sequence[Trial], synthetic: bool) -> bytes:
    scores = [trial.r2 for trial in ranked]
    colours = [charts.BASELINE] + [charts.MODEL] * (len(ranked) - 1)

    def against(x_title: str, values: Sequence[float]) -> go.Figure:
        chart = charts.figure(
            x_title, "R² in validation", 300, margin_t=20, yaxis_rangemode="normal"
        )
        marker = {"color": colours, "size": 8}
        return chart.add_scatter(x=values, y=scores, mode="markers", marker=marker)

    axes: dict[str, Sequence[float]] = {
        "Look-back, hours": [trial.settings.look_back_hours for trial in ranked],
        "Layers": [len(trial.settings.nodes) for trial in ranked],
        "Learning rate": [trial.settings.learning_rate for trial in ranked],
        "Batch": [trial.settings.batch for trial in ranked],
    }
    return render(
        "tuning.html",
        synthetic=synthetic,
        ranked=ranked,
        trials=against("Trial", [trial.number + 1 for trial in ranked]),
        settings=[against(title, values) for title, values in axes.items()],
    )
