"""The columns that all analyses share: those that name an image, the tests and the acquisition."""

from cartocell_bmz.core.columns.column import Column, integer_column, text_column

# Optional, since the tables of a single image get them only when they join an experiment.
IMAGE = Column(
    "image",
    "The image's name. Its result files have the same name.",
    "string",
    is_optional=True,
)
CONDITION = Column(
    "condition",
    "The condition from the sample sheet. The sheet's other columns follow.",
    "string",
    is_optional=True,
)
TIMES = [
    Column(
        "time_point",
        "The frame of the movie, from 1. Only in experiments with movies.",
        "Int64",
        is_optional=True,
    ),
    Column(
        "time_h", "Hours since the movie's first frame, if the file stores times.", is_optional=True
    ),
]

TEST_COLUMNS = [
    text_column("feature", "The column of `cysts.csv` that is tested, or what is counted."),
    text_column(
        "group_a",
        "The control. With none, the group that is [first](statistics.md#the-sample-sheet).",
    ),
    text_column(
        "group_b", "The other group. Empty if the test asks whether one group has a trend."
    ),
    text_column(
        "within",
        "The level of the second factor that is tested. For an interaction, the two levels "
        "that are compared.",
    ),
    text_column("family", "The tests that are corrected together."),
    text_column("test", "The test's name."),
    text_column(
        "unit", "What counts as one observation: `culture`, `plate`, `well`, `cyst` or `cell`."
    ),
    integer_column("n_a", "Observations in group a."),
    integer_column("n_b", "Observations in group b."),
    Column(
        "mean_a",
        "The mean of group a (geometric on the log scale). For an interaction: a's change. "
        "For an interaction on the log scale: b's later mean, if b had changed by the same "
        "factor as a.",
    ),
    Column(
        "mean_b",
        "The mean of group b. For an interaction: b's change or, on the log scale, b's later mean.",
    ),
    Column(
        "effect", "Group b minus group a, in the feature's unit. For one group, its mean or slope."
    ),
    Column("effect_low", "Lower end of the effect's 95% confidence interval, not adjusted."),
    Column("effect_high", "Upper end of the same interval."),
    Column(
        "effect_percent",
        "The effect as a percentage of `mean_a`. Empty for features that can be negative.",
    ),
    Column("p", "The two-sided p-value."),
    Column("p_adjusted", "The p-value, corrected for multiple testing within its family."),
    Column(
        "p_adjusted_unflagged",
        "`p_adjusted` without the flagged cysts. It can rise just because there are fewer cysts.",
    ),
    text_column("note", "Why there is no p, or what else to know."),
    text_column(
        "confounded_by",
        "The settings of the microscope that differ between the groups and leave the test "
        "without a p, separated by `;`.",
    ),
    text_column("scale", "`log` if logarithms were tested, as for sizes, else `linear`."),
    Column(
        "effect_percent_low",
        "`effect_low` as a percentage of `mean_a`. On the log scale this is the interval of the "
        "ratio b / a; otherwise it takes `mean_a` as known.",
    ),
    Column("effect_percent_high", "`effect_high` as a percentage of `mean_a`."),
    Column("degrees_of_freedom", "The degrees of freedom, for a t test."),
    text_column(
        "correction", "`Dunnett`, `Tukey` or `Holm` for `primary`, else `Benjamini-Hochberg`."
    ),
    Column("effect_unflagged", "`effect` without the flagged cysts."),
    Column("effect_percent_unflagged", "`effect_percent` without the flagged cysts."),
]

MEANS_COLUMNS = [
    text_column(
        "feature", "As in `tests.csv`. Values are in the feature's unit. Shares are from 0 to 1."
    ),
    text_column("scale", "`log` if the logarithms of the values are tested, else `linear`."),
    text_column(
        "comparison",
        "The two conditions whose test these rows are for. Empty if the rows serve every test.",
    ),
    text_column("level", "The level of the second factor. Empty in the rows that pool all levels."),
    integer_column("paired", "1 if a row's values are from one culture or plate, else 0."),
    text_column(
        "replicate",
        "The row's culture or plate. If `paired` is 0, each value's culture or well, "
        "separated by `;`. Empty if the values are single cysts. One column of values follows "
        "for each condition.",
    ),
]

ACQUISITION_COLUMNS = [
    *(IMAGE, *TIMES, CONDITION),
    integer_column("channel", "The number N that the channel has in the other tables."),
    integer_column("place", "Its number in the file."),
    text_column("name", "Its name in the file."),
    text_column("role", "`outlines`, or the stain that `polarity` took it for."),
    text_column("number_type", "The file's pixel type, such as `uint16`."),
    integer_column(
        "bit_depth", "The detector's bit depth. This and the next three columns come from the file."
    ),
    Column("exposure_ms", "The camera's exposure time."),
    Column("gain", "The detector's gain or voltage, in the instrument's unit."),
    Column("light_power", "The laser's or lamp's power, in the instrument's unit."),
    integer_column(
        "value_step",
        "16 or more if its grey levels lie that far apart, as after stretching 12 bits to "
        "16. Otherwise 1.",
    ),
    Column("saturated_share", "The share of the tissue's voxels that are saturated."),
]
