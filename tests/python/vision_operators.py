"""Prints the misjudged calls of torchvision's operators. Without torchvision, it defines them.

It runs in a process of its own, since operators cannot be taken back.
"""

import importlib.util
import math
from functools import partial

import torch
from judging import Spoil
from rule_cases import FLOATS, misjudged, spoils

SETTINGS = "float spatial_scale, SymInt pooled_height, SymInt pooled_width"
SAMPLING = "int sampling_ratio, bool aligned"


def nms(dets, scores, iou_threshold):
    areas, kept = (dets[:, 2:] - dets[:, :2]).prod(1), []
    for box in scores.argsort(descending=True, stable=True).tolist():
        sides = dets[kept, 2:].minimum(dets[box, 2:]) - dets[kept, :2].maximum(dets[box, :2])
        shared = sides.clamp(min=0).prod(1)
        if not (shared / (areas[kept] + areas[box] - shared) > iou_threshold).any():
            kept.append(box)
    return torch.tensor(kept, dtype=torch.long)


def corners(rois, scale, bins, sizes, ratio, aligned):
    """For each box and each corner of its samples: the image, rows, columns and weights."""
    for number, box in enumerate(rois):
        axes = []
        for ends, count, length in zip((box[[2, 4]], box[[1, 3]]), bins, sizes, strict=True):
            start, end = ends * scale - 0.5 * aligned
            step = (end - start if aligned else (end - start).clamp(min=1)) / count
            samples = ratio if ratio > 0 else max(math.ceil(step), 0)
            at = start + torch.arange(count)[:, None] * step
            at = at + (torch.arange(samples) + 0.5).to(box.dtype) * step / samples
            share = ((at >= -1) & (at <= length)).to(box.dtype) / samples
            at = at.clamp(0, length - 1)
            low, high = at.long(), (at.long() + 1).clamp(max=length - 1)
            axes.append([(low, (1 - at.frac()) * share), (high, at.frac() * share)])
        for rows, down in axes[0]:
            for columns, across in axes[1]:
                pixels = rows[:, :, None, None] * sizes[1] + columns
                yield number, int(box[0]), pixels, down[:, :, None, None] * across


def roi_align(images, rois, scale, height, width, ratio, aligned):
    result = images.new_zeros(len(rois), images.shape[1], height, width)
    for box, image, pixels, weights in corners(
        rois, scale, (height, width), images.shape[2:], ratio, aligned
    ):
        result[box] += (images[image].flatten(1)[:, pixels] * weights).sum((2, 4))
    return result


def roi_align_backward(
    grad, rois, scale, height, width, batch, channels, rows, columns, ratio, aligned
):
    result = grad.new_zeros(batch, channels, rows * columns)
    for box, image, pixels, weights in corners(
        rois, scale, (height, width), (rows, columns), ratio, aligned
    ):
        terms = grad[box][:, :, None, :, None] * weights
        result[image].index_add_(1, pixels.flatten(), terms.flatten(1))
    return result.view(batch, channels, rows, columns)


def define():
    sizes = "SymInt batch_size, SymInt channels, SymInt height, SymInt width"
    for name, arguments, function in (
        ("nms", "Tensor dets, Tensor scores, float iou_threshold", nms),
        ("roi_align", f"Tensor input, Tensor rois, {SETTINGS}, {SAMPLING}", roi_align),
        (
            "_roi_align_backward",
            f"Tensor grad, Tensor rois, {SETTINGS}, {sizes}, {SAMPLING}",
            roi_align_backward,
        ),
    ):
        torch.library.define(f"torchvision::{name}", f"({arguments}) -> Tensor")
        torch.library.impl(f"torchvision::{name}", "cpu", function)


def random_boxes(count, side):
    starts = torch.rand(count, 2) * side * 1.2 - side * 0.2
    return torch.cat([starts, starts + torch.rand(count, 2) * side / 2], 1)


def suppression_calls():
    def call(boxes, scores, threshold=0.3):
        return partial(torch.ops.torchvision.nms, boxes, scores, threshold)

    boxes, scores = random_boxes(600, 100), torch.rand(600)
    calls = {("nms", it): call(boxes.to(it), scores.to(it)) for it in FLOATS[:2]}
    calls["tied scores"] = call(boxes[:90], scores[:90].round(decimals=1))
    calls["NaN scores"] = call(boxes[:90], (scores[:90] - 0.1).log())
    calls["no area"] = call(boxes[:20, [0, 1, 0, 1]], scores[:20], 0.0)
    calls["no boxes"] = call(boxes[:0], scores[:0])
    row = torch.arange(60)[:, None] * torch.tensor([0.1, 0, 0.1, 0]) + torch.tensor([0, 0, 0.3, 1])
    calls["on the threshold"] = call(row, scores[:60], 0.5)
    some = call(boxes[:90], scores[:90])
    dropped = min(set(range(90)) - set(some().tolist()), key=lambda it: scores[it])
    calls["out of order"] = Spoil(some, "nms", lambda it: it.roll(1))
    calls["repeated"] = Spoil(some, "nms", lambda it: torch.cat([it[:-1], it[:1]]))
    calls["overlapping"] = Spoil(
        some, "nms", lambda it: torch.cat([it[:-1], it.new_tensor([dropped])])
    )
    calls["no box"] = Spoil(some, "nms", lambda it: it - 100)
    return calls


def pooling_calls():
    calls, operators = {}, torch.ops.torchvision
    odd = [[0, 0, 40, 30], [-15, -15, 5, 5], [30, 30, 30, 30], [200, 0, 230, 9], [10, 10, 70, 100]]
    boxes = torch.cat([torch.tensor(odd), random_boxes(5, 100), torch.tensor([[0, 0, 120.0, 100]])])
    rois = torch.cat([torch.arange(1, len(boxes) + 1)[:, None] % 2, boxes], 1)
    for dtype in FLOATS[:2]:
        images, gradient = (
            torch.randn(2, 3, 10, 12, dtype=dtype),
            torch.randn(len(rois), 3, 3, 2, dtype=dtype),
        )
        for sampling in ((-1, True), (-1, False), (2, True), (2, False)):
            shared = (rois.to(dtype), 0.1, 3, 2)
            forward = partial(operators.roi_align, images, *shared, *sampling)
            backward = partial(
                operators._roi_align_backward, gradient, *shared, *images.shape, *sampling
            )
            calls.update(
                {("forward", dtype, sampling): forward, ("backward", dtype, sampling): backward}
            )
        calls.update(spoils(dtype, forward, "roi_align"))
        calls.update(spoils(dtype, backward, "_roi_align_backward"))
    calls["NaN pixels"] = partial(operators.roi_align, (images + 2).log(), *shared, 2, True)
    calls["no regions"] = partial(operators.roi_align, images, shared[0][:0], *shared[1:], 2, True)
    return calls


if __name__ == "__main__":
    if importlib.util.find_spec("torchvision"):
        importlib.import_module("torchvision")
    else:
        define()
    torch.manual_seed(0)
    print(misjudged({**suppression_calls(), **pooling_calls()}))
