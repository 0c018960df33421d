"""One tree's answer as SQL."""

from collections.abc import Callable
from functools import cached_property

from gputree.export.sql.conditions import Conditions
from gputree.export.sql.dialects import Dialect
from gputree.export.sql.terms import Choice, Scope, Term, formula
from gputree.model.lists import Floats, Ints, last_descendants, starts_of
from gputree.model.nodes import Nodes
from gputree.model.tree import Tree
from gputree.model.ways import link_shares


class TreeWriter:
    """Each node is written after its children."""

    def __init__(self, tree: Tree, conditions: Conditions, dialect: Dialect) -> None:
        self.tree, self._nodes = tree, Nodes(tree)
        self._conditions, self._dialect = conditions, dialect

    def amount(self, amounts: Floats, scope: Scope, is_divided: bool) -> Term:
        """A number for each node at which rows end. It `is_divided` if rows may be."""
        number, splits = self._dialect.number, self._splits_above(amounts)
        if is_divided:
            return self._mixture(amounts, splits, scope)

        def own(node: int) -> str:  # a split that is not written has only zeros below it
            return number(amounts.item(node))

        return self.outcome(own, scope, splits)

    def outcome(self, own: Callable[[int], str], scope: Scope, splits: Ints | None = None) -> Term:
        """The constant of the node at which a row ends, for rows that are not divided."""
        tree, nodes, done = self.tree, self._nodes, dict[int, Choice]()
        shared = tree.shared_nodes()
        names: dict[int, Term] = {}

        def choice_of(node: int) -> Choice:
            return done.pop(node, None) or Choice(names.get(node) or Term(own(node)))

        for node in reversed((tree.splits if splits is None else splits).tolist()):
            below = list(map(choice_of, nodes.children(node)))
            if tree.divides_rows and nodes.questions(node)[0].is_listing:
                choice = self._by_category(node, below, Term(own(node)), scope)
            else:
                choice = self._by_side(node, below, scope)
            if node in shared and choice.nesting:
                names[node] = scope.named(choice.closed())
            elif node in shared:
                names[node] = choice.closed()
            else:
                done[node] = choice
        return choice_of(0).closed()

    def _by_side(self, node: int, below: list[Choice], scope: Scope) -> Choice:
        """The more deeply nested child carries on in the same CASE."""
        nodes, fallback = self._nodes, self._nodes.fallback(node)
        if below[0].is_same(below[1]):
            return below[0]
        last = fallback if below[fallback].nesting >= below[1 - fallback].nesting else 1 - fallback
        condition = self._conditions.takes(nodes.kind, nodes.questions(node), fallback, 1 - last)
        below[last].put_first(condition, scope.nestable(below[1 - last].closed()))
        return below[last]

    def _by_category(self, node: int, below: list[Choice], own: Term, scope: Scope) -> Choice:
        (question,), choice = self._nodes.questions(node), Choice(own)
        for levels, child in zip(question.groups(len(below))[::-1], below[::-1], strict=True):
            if (then := child.closed()) != own:
                choice.put_first(
                    self._conditions.among(question.column, levels), scope.nestable(then)
                )
        return choice

    def _mixture(self, amounts: Floats, splits: Ints, scope: Scope) -> Term:
        """Each child is written once, with a factor of 1, its share or 0."""
        nodes, number, done = self._nodes, self._dialect.number, dict[int, Term]()
        firsts, zero = starts_of(self.tree.n_children), Term(number(0.0))
        for node in reversed(splits.tolist()):
            (question,), children = nodes.questions(node), nodes.children(node)
            lacks, mean, parts = self._conditions.lacks(question.column), 0.0, []
            ends = Choice(Term(number(amounts.item(node))) if question.is_listing else zero)
            groups = question.groups(len(children))
            for branch, child in enumerate(children):
                share, below = self._shares.item(firsts[node] + branch), done.pop(child, None)
                if question.is_listing:
                    takes = self._conditions.among(question.column, groups[branch])
                else:
                    takes = self._conditions.gives(question, branch)
                amount = 0.0 if below else amounts.item(child)
                if amount or question.is_listing:
                    ends.put_first(takes, Term(number(amount)))
                mean += share * amount
                if below:
                    factor = f"CASE WHEN {lacks} THEN {number(share)} ELSE {number(1.0)} END"
                    scaled = formula("{} * {}", Term(factor), scope.nestable(below))
                    part = Choice(zero)
                    part.put_first(
                        f"{takes} OR {lacks}", scaled._replace(nesting=scaled.nesting + 1)
                    )
                    parts.append(part.closed())
            if mean or question.is_listing:
                ends.put_first(lacks, Term(number(mean)))
            done[node] = scope.total(
                [term for term in (ends.closed(), *parts) if term != zero] or [zero]
            )
        return done.get(0) or Term(number(amounts.item(0)))

    def _splits_above(self, amounts: Floats) -> Ints:
        """Those with any amount at or under them."""
        if self.tree.is_graph:
            return self.tree.splits
        counts, splits = starts_of(amounts != 0), self.tree.splits
        return splits[counts[self._lasts[splits] + 1] > counts[splits]]

    @cached_property
    def _lasts(self) -> Ints:
        return last_descendants(self.tree.parents)

    @cached_property
    def _shares(self) -> Floats:
        return link_shares(self.tree)
