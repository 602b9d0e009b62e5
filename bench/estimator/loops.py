"""Finds the branches that decide how often a loop runs: guessing one could under-count without
bound.
"""

from collections import defaultdict


class FlowGraph:
    """Over the indices of instructions. Instruction 0 is the entry."""

    def __init__(self, successors: list[list[int]]) -> None:
        self.successors = successors
        self.predecessors: dict[int, list[int]] = defaultdict(list)
        for source, targets in enumerate(successors):
            for target in targets:
                self.predecessors[target].append(source)
        self.loops = self.natural_loops()

    def natural_loops(self) -> list[tuple[int, set[int]]]:
        """Headers and bodies: one for each back edge, since nested loops may share a header."""
        joins = [node for node, sources in self.predecessors.items() if len(sources) > (node != 0)]
        bodies = [
            (join, self.reaching(latch, stop=join))
            for join in joins
            for latch in self.predecessors[join]
        ]
        return [
            (header, body)
            for header, body in bodies
            if header in body and (header == 0 or 0 not in body)
        ]

    def reaching(self, end: int, stop: int | None = None) -> set[int]:
        """The instructions from which `end` is reached without passing through `stop`."""
        found, pending = {end}, [end]
        while pending:
            node = pending.pop()
            if node != stop:
                new = [source for source in self.predecessors[node] if source not in found]
                found.update(new)
                pending += new
        return found

    def leaves_loop(self, branch: int) -> bool:
        targets, returning = self.successors[branch], self.reaching(branch)
        if (
            len({target in returning for target in targets}) == 2
        ):  # Also serves loops with several entries.
            return True
        return any(branch in body and not body.issuperset(targets) for _, body in self.loops)

    def skips_loop(self, branch: int, chosen: int) -> bool:
        """Whether only the way that was not chosen leads to some loop."""
        ways = (
            self.reaching(header, stop=branch) for header, body in self.loops if branch not in body
        )
        return any(branch in way and chosen not in way for way in ways)
