"""An optimiser's run over thresholds, and then the polish."""

import numpy as np

from gpuseg.cpu import optimisers
from gpuseg.cpu.search.objective import ThresholdObjective
from gpuseg.cpu.search.polish import polish_chain, polish_pair
from gpuseg.cpu.search.score import Found, Scorer
from gpuseg.method import searches
from gpuseg.method.options import Options
from gpuseg.method.results import Trace


def search(scorer: Scorer, options: Options) -> tuple[Found, Trace | None]:
    plan = searches.plan(options)
    objective = ThresholdObjective(scorer, options.classes)
    last = optimisers.run(objective, plan, trace=options.trace)
    chains, leader = objective.decode(last.points), last.fitness.argmax()
    found = Found(float(last.fitness[leader]), tuple(chains[:, leader].tolist()), plan.evaluations)
    if options.polish and options.classes == 2:
        found = polish_pair(scorer, found)
    else:
        found = found._replace(pairs=tuple(map(scorer.tables.tighten, found.pairs)))
        if options.polish:
            found = polish_chain(scorer, found)
    if not options.trace:
        return found, None
    return found, Trace(last.trace / scorer.pixels**3, np.stack(np.divmod(chains.T, 256), axis=-1))
