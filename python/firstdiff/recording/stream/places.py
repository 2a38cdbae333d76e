"""Where an operator is called, in the user's terms. A gradient has its forward pass's place."""

from __future__ import annotations

import threading
from typing import Callable, Optional, Tuple

import torch

from firstdiff.recording.stream.module_names import ModuleNames, running_node
from firstdiff.recording.stream.script_line import line_text, place_above

# The step, the module, the file and line, autograd's node, and whether the loss is scaled. It is a
# plain tuple, as one is made for every operator.
Place = Tuple[Optional[int], str, Tuple[str, int], str, bool]
_Forward = Tuple[str, Tuple[str, int]]

# The number that this thread's next node of autograd's will have.
next_node: Callable[[], int] = getattr(torch.autograd, "_get_sequence_nr", int)
_running_pass: Callable[[], int] = getattr(torch._C, "_current_graph_task_id", int)
_NOWHERE: _Forward = ("", ("", 0))
_LONGEST_GAP = 4096

NOT_SCALED, BACKWARD_SCALED, ALL_SCALED = range(3)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.next_node = next_node()
        self.last = _NOWHERE
        # The nodes that checkpointing has made within a backward pass, and the number of that pass.
        self.remade: dict[int, _Forward] = {}
        self.remade_in = -1


class Places:
    def __init__(self, model: torch.nn.Module | None, most_nodes: int) -> None:
        """It remembers the places of the last `most_nodes` nodes, or of up to twice as many."""
        self.names = ModuleNames(model)
        self.names.on_exit = self._note_late_nodes
        self.scaling = NOT_SCALED
        self._most_nodes = most_nodes
        self._nodes: dict[int, _Forward] = {}
        self._older_nodes: dict[int, _Forward] = {}
        self._remade_at: int | None = None  # The step.
        self._thread = _Thread()

    def note_operator(self) -> None:
        """Call this for every operator. Autograd has made its node just before."""
        if next_node() != self._thread.next_node:
            forward = self.names.entered.name, place_above(2)
            self._note_nodes(self._thread, next_node(), forward)

    def note_region(self) -> None:
        """Call note_operator() before a region runs, and this afterwards."""
        self._thread.last = self.names.entered.name, place_above(1)
        self._note_late_nodes()

    def _note_late_nodes(self) -> None:
        """An in-place operator on a view gets more nodes after it has run."""
        thread, end = self._thread, next_node()
        if end != thread.next_node:
            self._note_nodes(thread, end, thread.last)

    def _note_nodes(self, thread: _Thread, end: int, forward: _Forward) -> None:
        if running_node() is None:
            if len(self._nodes) >= self._most_nodes:
                self._older_nodes, self._nodes = self._nodes, {}
            nodes = self._nodes
        else:
            # Each thread has its own counter, so these numbers may be those of other nodes too.
            if thread.remade_in != _running_pass():
                thread.remade, thread.remade_in = {}, _running_pass()
            nodes, self._remade_at = thread.remade, self.names.steps.step
        if 1 < end - thread.next_node < _LONGEST_GAP:
            nodes.update(dict.fromkeys(range(thread.next_node, end), thread.last))
        nodes[end - 1] = thread.last = forward
        thread.next_node = end

    def is_loss_scaled(self) -> bool:
        """Whether this operator may overflow because a gradient scaler is at work."""
        return self.scaling == ALL_SCALED or (
            self.scaling == BACKWARD_SCALED and running_node() is not None
        )

    def here(self, skipped_frames: int = 1) -> Place:
        """That many frames above this one are known to be ours."""
        names = self.names
        node, is_scaled = running_node(), self.scaling != NOT_SCALED and self.is_loss_scaled()
        if node is None or names.entered.stack:  # A checkpointed module runs forward again.
            where = place_above(skipped_frames + 1)
            return names.steps.step, names.entered.name, where, "", is_scaled
        name = node.name()
        if name == "torch::autograd::AccumulateGrad" and hasattr(node, "variable"):
            module, where = names.owner_of(node.variable), _NOWHERE[1]
        else:
            module, where = self._forward_of(
                node._sequence_nr() if hasattr(node, "_sequence_nr") else -1
            )
        return names.steps.step, module, where, name, is_scaled

    def _forward_of(self, number: int) -> _Forward:
        thread = self._thread
        is_inner_pass = (
            self._remade_at == self.names.steps.step and _running_pass() > thread.remade_in
        )
        remade = thread.remade.get(number) if is_inner_pass else None
        return remade or self._nodes.get(number) or self._older_nodes.get(number, _NOWHERE)


def nowhere(step: int | None) -> Place:
    return (step, *_NOWHERE, "", False)


def layer_name(place: Place, operator: str) -> str:
    _, module, _, node, _ = place
    return f"{module + '/' if module else ''}{'backward/' if node else ''}{operator}"


def naming_of(place: Place, layer: str, weights: list[str]) -> bytes:
    """For parse_naming() in capture/live/descriptions.h."""
    step, module, line, node, is_loss_scaled = place
    source = line_text(line)
    fields = [layer, "" if step is None else str(step), module, source, node, "1" * is_loss_scaled]
    return "\0".join([*fields, *weights, ""]).encode(errors="replace")
