"""Back ends for torch.compile that miscompile in known ways. A replay takes them with --import."""

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten


def changing_results(change):
    def back_end(graph, _):
        return lambda *operands: [change(it) for it in graph.forward(*operands)]

    return back_end


def spoil(index, amount):
    def change(result):
        error = torch.zeros_like(result)
        error[index] = amount
        return result + error

    return change


def _replacing(operator, other):
    def compile_part(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=operator):
            node.target = other
        graph.recompile()
        return make_boxed_func(graph.forward)

    return aot_autograd(fw_compiler=compile_part, bw_compiler=compile_part)


def sine_for_tanh(graph, examples):
    return _replacing(aten.tanh.default, aten.sin.default)(graph, examples)


def wrong_tanh_gradient(graph, examples):
    return _replacing(aten.tanh_backward.default, aten.sigmoid_backward.default)(graph, examples)


def without_writes(graph, _):
    return lambda *operands: graph.forward(*(it.clone() for it in operands))


def clobbering_operand(graph, _):
    def run(*operands):
        results = graph.forward(*operands)
        operands[0][1, 2] = 7
        return results

    return run
