"""The reports of `calibrate` and `evaluate`."""

import html
from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from tyndall_shared.model_card import ModelCard
from tyndall_trainer.calibration.assessment import Assessment, Score
from tyndall_trainer.calibration.outcome import Calibration, Evaluation
from tyndall_trainer.report import charts, verdict
from tyndall_trainer.report.charts import BASELINE, CONCENTRATION, MODEL, TRUTH
from tyndall_trainer.report.page import render

Grouped = Mapping[str, Mapping[str, Score]]


def calibration_report(calibration: Calibration) -> bytes:
    card = calibration.model.card
    return render(
        "calibration.html",
        **_context(calibration.hours, calibration.assessment, card),
        model_id=calibration.model.id,
        synthetic=card.synthetic,
        calibration=calibration,
        curves=charts.learning_curves(calibration.curves, "round of training"),
    )


def evaluation_report(evaluation: Evaluation) -> bytes:
    return render(
        "evaluation.html",
        **_context(evaluation.hours, evaluation.assessment, evaluation.model.card),
        model_id=evaluation.model.id,
        synthetic=evaluation.synthetic,
        evaluation=evaluation,
        drift=verdict.drift(evaluation),
    )


def _context(hours: pd.DataFrame, assessment: Assessment, card: ModelCard) -> dict[str, object]:
    paired = hours.dropna(subset="reference")
    weekly = {week: scores["calibrated"].coverage for week, scores in assessment.weekly.items()}
    return {
        "card": card,
        "assessment": assessment,
        "headline": verdict.headline(assessment),
        "cautions": verdict.cautions(assessment, card),
        "tested": paired[["time", "reference", "temperature", "humidity"]].agg(["min", "max"]),
        "mean_reference": paired["reference"].mean(),
        "series": _series(hours),
        "scatters": [
            _scatter(paired, "pm25_raw", "Raw", BASELINE),
            _scatter(paired, "pm25", "Calibrated", MODEL),
        ],
        "by_humidity": _errors(assessment.by_humidity, "Relative humidity, %"),
        "by_concentration": _errors(assessment.by_concentration, "Reference PM2.5, µg/m³"),
        "coverage": charts.coverage(list(weekly), list(weekly.values()), "Week beginning"),
    }


def _ceiling(hours: pd.DataFrame) -> float:
    """Raw fog spikes would squash everything else against the axis."""
    return 1.15 * float(hours[["reference", "pm25"]].max().max())


def _series(hours: pd.DataFrame) -> go.Figure:
    chart = charts.figure(
        "Time, UTC",
        f"PM2.5, {CONCENTRATION}",
        420,
        hovermode="x unified",
        legend_traceorder="normal",
    ).update_yaxes(range=[0, _ceiling(hours)])
    several = hours["unit"].nunique() > 1
    for position, (unit, rows) in enumerate(hours.groupby("unit", sort=False)):
        rows = rows.set_index("time").asfreq("h")
        times = pd.DatetimeIndex(rows.index).strftime("%Y-%m-%d %H:%M")
        suffix = f" ({html.escape(str(unit))})" if several else ""  # Plotly reads tags in names.
        shown = {"visible": "legendonly" if position else True}
        raw = charts.line(times, rows["pm25_raw"], f"Raw{suffix}", BASELINE, opacity=0.6, **shown)
        chart.add_trace(raw)
        if not position:
            chart.add_trace(charts.band(times, rows["pm25_low"], rows["pm25_high"]))
            chart.add_trace(charts.line(times, rows["reference"], "Reference", TRUTH))
        chart.add_trace(charts.line(times, rows["pm25"], f"Calibrated{suffix}", MODEL, **shown))
    return chart


def _scatter(hours: pd.DataFrame, column: str, name: str, colour: str) -> go.Figure:
    top = _ceiling(hours)
    beyond = int((hours[column] > top).sum())
    title = f"{name}, {CONCENTRATION}" + f" ({beyond} hours above the chart)" * bool(beyond)
    chart = charts.figure(f"Reference, {CONCENTRATION}", title, 400, showlegend=False, margin_t=20)
    marker = {"color": colour, "size": 4, "opacity": 0.45}
    chart.add_scatter(
        x=hours["reference"], y=hours[column], name=name, mode="markers", marker=marker
    )
    chart.add_trace(charts.line([0, top], [0, top], "Perfect agreement", TRUTH))
    return chart.update_layout(xaxis_range=[0, top], yaxis_range=[0, top])


def _errors(bands: Grouped, x_title: str) -> go.Figure:
    chart = charts.figure(x_title, f"Typical error, {CONCENTRATION}")
    labels = [f"{band}<br>{scores['raw'].hours} h" for band, scores in bands.items()]
    for name, colour in (("raw", BASELINE), ("calibrated", MODEL)):
        errors = [scores[name].rmse for scores in bands.values()]
        chart.add_bar(x=labels, y=errors, name=name.title(), marker_color=colour)
    return chart.update_traces(texttemplate="%{y:.1f}", textposition="outside", cliponaxis=False)
