"""The findings in plain words, for the report's first lines and for the terminal."""

from tyndall_shared.model_card import ModelCard
from tyndall_trainer.calibration.assessment import Assessment
from tyndall_trainer.calibration.outcome import Evaluation
from tyndall_trainer.report.page import number, percent

HIGH_PM25 = 50  # Park et al. keep sampling until they have seen this [µg/m³].
POOR_COVERAGE = 0.8
POOR_R2 = 0.5
DRIFTED = 1.3  # Times the error in the model's own test.


def headline(assessment: Assessment) -> str:
    raw, calibrated = (assessment.overall[name].rmse for name in ("raw", "calibrated"))
    if calibrated < raw:
        return (
            f"Calibration cut the typical error from {number(raw)} to {number(calibrated)} µg/m³."
        )
    return (
        f"Calibration did not help: the typical error is {number(calibrated)} µg/m³, "
        f"against {number(raw)} for the raw sensor."
    )


def cautions(assessment: Assessment, card: ModelCard) -> list[str]:
    score, highest = assessment.overall["calibrated"], card.ranges["reference"][1]
    said = []
    if highest <= HIGH_PM25:
        said.append(
            f"Nothing above {HIGH_PM25} µg/m³ was seen in training (the highest hour was "
            f"{number(highest, 0)}), so readings in heavy pollution are untested."
        )
    if score.coverage is not None and score.coverage < POOR_COVERAGE:
        said.append(
            f"The 90 % interval held in only {percent(score.coverage)} of the hours: errors were "
            "larger than earlier weeks suggested. A longer co-location would help."
        )
    if not score.r2 >= POOR_R2:
        said.append(
            "The calibrated value followed less than half of the reference's ups and downs "
            f"(R² {number(score.r2, 2)}). Trust daily means more than single hours."
        )
    return said


def drift(evaluation: Evaluation) -> str:
    """Whether a model still does what its own test promised."""
    if not evaluation.held_out:
        return (
            "These hours lie inside the model's training period, so the scores flatter it. "
            "They can show whether it suits another unit, but not whether it has drifted."
        )
    score = evaluation.assessment.overall["calibrated"]
    before = evaluation.model.card.scores.get("rmse")
    if before is None:
        return "The model carries no score of its own to compare with."
    comparison = (
        f"its typical error was {number(before)} µg/m³ in its own test and is {number(score.rmse)} "
        f"here, and it reads {number(abs(score.bias))} too {'high' if score.bias > 0 else 'low'} "
        "on average"
    )
    # Dirtier air brings larger errors, which the interval allows for; drift does not.
    if (score.coverage or 0) < POOR_COVERAGE and score.rmse > before:
        return f"The model has drifted or does not transfer: {comparison}. Calibrate again."
    if score.rmse > DRIFTED * before:
        return f"The model errs more here, though its interval holds: {comparison}."
    return f"The model holds: {comparison}."
