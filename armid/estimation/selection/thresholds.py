"""The limits by which model selection decides, each with its reason.

After changing one, run scripts/lab_accuracy.py, living_accuracy.py and limb_accuracy.py. They measure how often a planted
effect is found, how often one is invented, and whether the intervals hold.

A share "of scale" is of a parameter's own size, or of the largest entry of its matrix. A χ² is a fall in the sum of squares of
the whitened residual, whose variance is 1, so that a useless column gives about 1.
"""

from armid.results.uncertainty import LEAST_FAILING_SHIFT, SIGNIFICANCE_LEVEL

# What is significant

# The p below which an effect is selected. It is strict, since a fitted effect changes the estimates.
EFFECT_LEVEL = 0.001
# The same for an alternative term, which only gives a warning.
ALTERNATIVE_LEVEL = SIGNIFICANCE_LEVEL
# The p at which the size of an effect that can only be positive must stand out by itself, whatever its shape explains.
POSITIVE_LEVEL = 0.05
# A misfit below this share of the load may be the filters' own, as on noise-free data, so explaining it proves nothing.
FILTER_ERROR = 0.003
# Where there is no instrument, motor noise can fake a finding that explains this share of the whitened residual.
MOST_FAKED_BY_NOISE = 0.1

# What matters

# Of scale. An effect that moves no parameter further is not fitted, and only counts in the total interval.
EFFECT_MATTERS = 0.02
# Of scale. A departure from the model that moves no parameter further is reported, but not warned of.
DEPARTURE_MATTERS = LEAST_FAILING_SHIFT

# Stepwise selection

# The χ² that each explanation must earn, besides Akaike's 2 for each column. One column needs about 11 for p = 0.001.
PENALTY = 10.0
# A candidate that adds less χ² is never significant, so its test is skipped. One column needs 7.9 for p = 0.005.
LEAST_CHI2 = 7.0
# Two selections whose scores differ by less χ² than this are about as good, and so are confounded.
CONFOUNDED_CHI2 = 4.0

# Gauss–Newton steps. Sizes of steps are in prior standard deviations of the search.

MOST_STEPS = 20
# The selection is made again at each of the first so many steps. For as many more it is made only when the steps have
# settled, and after that it stands, so that a candidate at the edge of significance cannot go in and out for ever.
STEPS_TO_SELECT = 6
# The steps have settled when the last was within this share of a standard error, plus a size that is negligible even for
# noise-free data, whose standard errors are 0.
SETTLED_ERRORS = 0.2
NEGLIGIBLE_STEP = 0.003
# While a start is only being explored, a step of so many times that will do.
ROUGH_TOLERANCE = 5.0
# The columns are derivatives, and do not hold for longer steps. A shape's column holds less far, as it acts through a size.
LONGEST_STEP = 2.0
LONGEST_SHAPE_STEP = 0.5
# A search that has gone this far has lost its way.
FARTHEST = 30.0
# The size of a positive effect that must be fitted although the data show none. At 0 its shape would be undetermined.
LEAST_SIZE = 1e-3
# The shares of a step that are tried in turn, until one raises the log of the residual's variance by less than the
# allowance. Some rise is allowed, since instrumental variables do not minimise that variance.
STEP_SHARES = (1.0, 0.4, 0.15, 0.05)
ALLOWED_RISE = 0.02
# A search that ends with that log so much higher than it began has lost its way.
LOST_RISE = 2.0
# How often the whitening is worked out again when an alternative term is given the first claim on the misfit.
REWEIGHTINGS = 4

# Starts

# With no hint of an effect, a search is still made if the grid leaves less than this share of the residual's variance.
WORTH_A_SEARCH = 0.8
# A positive effect that has fallen below the first of these sizes is restarted at the second, and that attempt counts only
# if the effect stays above the third.
FALLEN_SIZE = 0.1
RESTART_SIZE = 0.5
SURVIVING_SIZE = 10 * LEAST_SIZE

# Second thoughts

# Fitted effects that leave a misfit of more than this share of the load, and more than this share of the misfit that there
# was without them, are standing in for something else.
BAD_MISFIT = 0.12
MOST_MISFIT_LEFT = 1 / 3

# Close rivals

# An effect that falls short of a fitted one by less χ² than this, to first order, is fitted in its place to see how it does.
RIVAL_CHI2 = 7.0
# If it has this chance of doing better on a second recording, the choice counts in the intervals and is warned of.
FAIR_CHANCE = 0.025

# Checks of the model

# Fewer trials or blocks say too little about their own variation to test a misfit against it.
FEWEST_CLUSTERS = 6
# A misfit below this share of the load is never warned of.
LEAST_MISFIT = 0.01
# In a movement, K's change in time is blamed if it explains this share of the χ² of the best other alternative.
CHANGE_IN_TIME_SHARE = 0.7
# A model of the hand misses the arm's curved geometry, if less than this share of its misfit is linear in the load.
LINEAR_SHARE = 0.5
# A cell that is checked alone leaves a shared parameter to the others, if it knows so many times less than the mean cell.
FAIR_SHARE = 16
# The p below which K counts as differing more between trials than between the blocks of one trial.
BETWEEN_TRIALS_LEVEL = 0.05
# A trial that was pushed with less than this share of the usual energy says nothing of its own K.
LEAST_PUSH = 0.02
