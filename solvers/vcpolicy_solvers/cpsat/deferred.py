"""The ways into the modules that use OR-Tools, which takes half a second to import and often is not needed."""

from importlib import import_module
from math import inf
from threading import Thread

from vcpolicy.api import Offer
from vcpolicy_solvers.cpsat.bound import Prospects
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.layout import Layout


def load_or_tools(budget: Budget) -> bool:
    """Whether it was imported with some of the budget left. If not, the import goes on, and a later cycle has it."""
    if budget.spent:
        return False
    # No daemon: an extension that is cut off while it loads can abort the process.
    loader = Thread(target=import_module, args=(f"{__package__}.search",), name="import", daemon=False)
    loader.start()
    loader.join(None if budget.seconds == inf else max(budget.seconds, 0))
    return not loader.is_alive()


def search(layout: Layout, prospects: Prospects, budget: Budget) -> bool:
    """Whether the layout ends proved the best."""
    if prospects.exhausted():
        return True
    if not load_or_tools(budget):
        return False
    from vcpolicy_solvers.cpsat.search import Search

    return Search(layout, prospects, budget).run()


def cheaper_victims(budget: Budget, offer: Offer) -> bool:
    if not load_or_tools(budget):
        return False
    from vcpolicy_solvers.cpsat.victims import make_room

    return make_room(offer, budget)
