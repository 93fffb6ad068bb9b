from pydantic import Field

from vcpolicy.api import Arguments, Cycle, Filter, FixedScore, Mask, Plugin, Score, hookimpl


class PriceArguments(Arguments):
    label: str = Field("example.com/price", description="The node label that holds its price in cents an hour.")
    most: int = Field(1000, gt=0, description="Nodes that cost more, or have no price, are not used.")


class Price(Plugin[PriceArguments]):
    """Prefers cheap nodes, and keeps off those that cost too much."""

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        labels, most = cycle.nodes.domains[self.arguments.label], self.arguments.most
        prices = labels.map(lambda text: int(text) if text and text.isdecimal() else most + 1, float)
        self.filters = (Mask(prices <= most, f"without a price of at most {most} cents"),)
        self.scores = (FixedScore("price", 100 * (1 - prices / most)),)

    @hookimpl
    def node_filters(self) -> tuple[Filter, ...]:
        return self.filters

    @hookimpl
    def node_scores(self) -> tuple[Score, ...]:
        return self.scores
