"""Model selection: which effects of the rig the data show, and whether the limb departs from its model.

It rests on one idea. Whatever might be wrong adds a few columns X to the regression, beside the model's own W:

    τ = W θ + X β + e

An *effect* of the rig (`armid/rig/`) has a column for each of its parameters, which is how the residual would change with
it. An *alternative term* (`alternatives.py`), such as a reflex that the model lacks, has columns of its own. The *coefficients*
β are then used in three ways. Tested against 0, they say what the data show. Solved for, they correct the rig. Left out, their
remaining uncertainty is the rig's share of the total interval. Alternative terms are only ever tested: they compete with the
effects, so that a reflex is not corrected as a flaw of the rig, and they lead to warnings.

Read the files in this order. None of them knows any effect by name.

    decision.py        the whole of model selection, from the top
    stepwise.py        which candidates are significant, each given the others
    search.py          where the Gauss–Newton steps start from; `grid.py` finds the first start
    descent.py         those steps, with the selection made again along the way
    parts.py           whether an effect differs between conditions or axes
    rivals.py          whether another effect could as well have been chosen
    model_checks.py    the tests of the model that a fit reports
    budget.py          the fitted effects' intervals and the total interval; `by_trial.py` adds K in each trial

They choose among the `candidates.py` of a `linearisation.py`. For that, `columns.py` whitens the columns of `coefficients.py`
and `alternatives.py`, and `regression.py` solves for any subset of β from the sums in `cross_products.py`. `thresholds.py` has
the limits. docs/architecture.md follows one effect through all this, and explains the words.
"""
