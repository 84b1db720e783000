"""The best-ratio set as a linear program in HiGHS: MRCB's method, and the peer in timings."""

import numpy as np

from quietarm.constraints.structure import ARM, BASES, KIND, PARTITION, Structure
from quietarm.errors import InvalidInput, QuietarmError


def best_ratio_by_lp(
    structure: Structure, values: np.ndarray, costs: np.ndarray, active: np.ndarray
) -> np.ndarray:
    """The best basis of a uniform or partition matroid, by Charnes and Cooper's substitution.

    With t = 1 / Σ cost and y = t for the arms in the set: maximise values·y, subject to
    costs·y = 1, 0 ≤ y ≤ t, and Σ y = quota × t in each group.
    """
    from scipy import optimize, sparse

    parts = structure.parts
    if len(parts) > 1 or parts[0, KIND] != PARTITION or not parts[0, BASES]:
        raise InvalidInput(
            'solver="lp" needs a Uniform or Partition constraint with bases=True. '
            'Use solver="best_ratio", which finds the same ratio.'
        )
    sizes, quotas = structure.links.reshape(-1, 2).T
    playable = active[structure.members[ARM]]
    arms, groups = structure.members[ARM, playable], np.arange(len(sizes)).repeat(sizes)[playable]
    member = groups == np.arange(len(sizes))[:, None]
    quotas, values, costs = np.minimum(quotas, member.sum(axis=1)), values[arms], costs[arms]

    def best_of_each_group(keys: np.ndarray) -> np.ndarray:
        order = np.argsort(-keys, kind="stable")
        return np.concatenate([order[m[order]][:q] for m, q in zip(member, quotas, strict=True)])

    free = best_of_each_group(np.where(costs == 0, values, -np.inf))
    is_free = not costs[free].any()
    if is_free and (values[free].sum() > 0 or not costs.any()):
        return arms[free]  # the program would be unbounded or infeasible
    count = len(arms)
    columns = np.column_stack([np.arange(count), np.full(count, count)]).ravel()
    result = optimize.linprog(
        np.append(-values, 0),
        A_ub=sparse.csr_array((np.tile([1.0, -1.0], count), columns, 2 * np.arange(count + 1))),
        b_ub=np.zeros(count),
        A_eq=np.vstack([np.append(costs, 0), np.column_stack([member, -quotas])]),
        b_eq=np.append(1.0, np.zeros(len(quotas))),
        options={"presolve": False},
    )
    if result.x is None and is_free:
        return arms[free]
    if result.x is None:
        raise QuietarmError(f'HiGHS failed: {result.message} Use solver="best_ratio".')
    return arms[best_of_each_group(result.x[:-1])]
