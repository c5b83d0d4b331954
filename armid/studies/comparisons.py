"""What a row of a study's contrasts compares, and by which test. All that is said of a row in words starts from this."""

from enum import Enum
from typing import NamedTuple


class Procedure(Enum):
    """A statistical test, in the words that both the drafted methods and the tables' notes use.

    Attributes:
        label: Its name in a table's column.
        model: Its name in contrasts.csv, which does not tell an average over groups from a difference between them.
        method: How the difference is tested.
        spread: What the difference is divided by to give the effect size.
    """

    PAIRED = (
        "paired",
        "paired",
        "a paired t test",
        "the standard deviation of the subjects' changes (Cohen's dz)",
    )
    AVERAGED = (
        "averaged",
        "Welch",
        "a t test of the unweighted mean of the groups' mean changes, with each group's own variance and "
        "Satterthwaite's degrees of freedom",
        "the standard deviation of the changes, pooled within the groups",
    )
    WELCH = (
        "Welch",
        "Welch",
        "Welch's t test, which does not assume equal variances",
        "the standard deviation of the compared values, pooled within the groups (Cohen's d)",
    )
    ADJUSTED = (
        "ANCOVA",
        "Welch, adjusted",
        "an analysis of covariance by least squares, with slopes common to all groups, each group's own residual "
        "variance and Satterthwaite's degrees of freedom",
        "the residual standard deviation, pooled within the compared groups",
    )

    def __init__(self, label: str, model: str, method: str, spread: str) -> None:
        self.label = label
        self.model = model
        self.method = method
        self.spread = spread


class LevelPair(NamedTuple):
    """A level of one factor, and the level that it is compared with."""

    factor: str
    level: str
    reference: str


class Level(NamedTuple):
    """One level of one factor."""

    factor: str
    label: str


class Comparison(NamedTuple):
    """What one row of the contrasts is a test of.

    Attributes:
        pairs: The levels that are compared: one pair or, in an interaction, more, with those within subjects first.
        held: The levels at which other factors are held.
        procedure: The test that was run.
        is_over_cells: Whether each subject gave the mean of several cells.
        fills_cells: Whether some of those cells were missing, and were filled in.
    """

    pairs: tuple[LevelPair, ...]
    held: tuple[Level, ...]
    procedure: Procedure
    is_over_cells: bool = False
    fills_cells: bool = False
