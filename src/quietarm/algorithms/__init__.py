"""The algorithms, most of them a folder each.

    planned_index   the default budgeted algorithm
    logistic        the default contextual algorithm
    linear          the contextual algorithm for one linear model
    thompson        the budgeted default of version 0.1, which that version's stores still run
    fixed           a plain trial for both jobs, in one file
    published       other people's budgeted policies, for comparison
    leaky           other people's contextual algorithms, which break the privacy contract

`budgeted` and `contextual` hold what the algorithms of each job share. Within a folder, data flows
one way: `sums` (private) and `noise` -> `learner` -> `releases` (public) -> `policy`. The import
checker proves that no policy imports sums, noise, a learner or money.
"""
