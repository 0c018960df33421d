"""Place boxes of any widths as a tidy tree, in the manner of Reingold and Tilford."""

from collections.abc import Sequence


def tidy_centres(
    children: Sequence[Sequence[int]], widths: Sequence[float], gap: float
) -> list[float]:
    """Each box's middle. Box 0 is the root, and every box comes after its parent.

    Subtrees stand as close as their outlines allow, with a parent midway over its children.
    """
    offsets = [0.0] * len(widths)  # from the parent
    outlines: dict[int, list[tuple[float, float]]] = {}  # by level: the left and right edges
    for box in reversed(range(len(widths))):
        edges: list[tuple[float, float]] = []
        for child in children[box]:
            own = outlines.pop(child)
            facing = zip(edges, own, strict=False)
            shift = max((right + gap - left for (_, right), (left, _) in facing), default=0.0)
            offsets[child], own = shift, [(left + shift, right + shift) for left, right in own]
            shared = [(left, right) for (left, _), (_, right) in zip(edges, own, strict=False)]
            edges = shared + edges[len(shared) :] + own[len(shared) :]
        middle = offsets[children[box][-1]] / 2 if children[box] else 0.0
        for child in children[box]:
            offsets[child] -= middle
        half = widths[box] / 2
        outlines[box] = [(-half, half), *((left - middle, right - middle) for left, right in edges)]
    for box, below in enumerate(children):
        for child in below:
            offsets[child] += offsets[box]
    return offsets
