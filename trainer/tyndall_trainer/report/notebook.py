"""A result's verdict and main chart, shown under a notebook's cell."""

import plotly.graph_objects as go
from IPython.core.getipython import get_ipython
from IPython.display import display
from markupsafe import Markup

from tyndall_trainer.calibration.results import CalibrationResult, EvaluationResult
from tyndall_trainer.forecasting.results import TrainingResult
from tyndall_trainer.report import calibration_charts, forecast, verdict
from tyndall_trainer.report.formatting import short_names

SYNTHETIC = "The data is synthetic: these figures say nothing about real air."


def show_calibration(result: CalibrationResult | EvaluationResult) -> None:
    assessment, setup, card = result.assessment, result.setup, result.model.card
    lines = [
        " ".join(verdict.first_lines(assessment, setup)),
        *verdict.cautions(assessment, card, setup),
    ]
    chart = calibration_charts.series(result.hours, short_names(setup.units), None)
    _show(lines, chart, card.synthetic or setup.sensors.synthetic)


def show_forecaster(result: TrainingResult) -> None:
    lines = [forecast.headline(result), *forecast.cautions(result), result.choice]
    _show(lines, forecast.error_chart(result.skill), result.model.card.synthetic)


def _show(lines: list[str], chart: go.Figure, synthetic: bool) -> None:
    lines = [SYNTHETIC, *lines] if synthetic else lines
    paragraphs = "".join(Markup("<p>{}</p>").format(line) for line in lines)
    display({"text/html": paragraphs, "text/plain": "\n".join(lines)}, raw=True)
    if hasattr(get_ipython(), "kernel"):  # In a terminal, Plotly would open a browser.
        display(chart)
