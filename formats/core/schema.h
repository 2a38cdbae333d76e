// The stored fields of a recording. Their names are the keys of a bundle's manifest
// (docs/reference/bundle-format.md), so a field may be added but never renamed.
#pragma once

#include "formats/core/json_fields.h"
#include "formats/core/recording.h"

namespace firstdiff {

BOOST_DESCRIBE_STRUCT(TensorType, (), (dtype, shape))
BOOST_DESCRIBE_STRUCT(Storage, (), (bytes, misalignment, device))
BOOST_DESCRIBE_STRUCT(Tensor, (), (name, type, strides, offset, storage, version))
BOOST_DESCRIBE_STRUCT(Recipe, (), (distribution, a, b, seed))
BOOST_DESCRIBE_STRUCT(Permissions, (),
                      (tf32, reduced_reduction, bf16, fp16_accumulation, flush_denormal))
template <>
inline constexpr size_t kUnstoredFields<Permissions> = 1;  // The tolerance.
BOOST_DESCRIBE_STRUCT(Output, (), (tensor, role))
BOOST_DESCRIBE_STRUCT(FrameworkCall, (),
                      (arguments, own_inputs, own_outputs, results, padded, random, on_gpu))
BOOST_DESCRIBE_STRUCT(Origin, (), (step, module, source, node, loss_scaled))
BOOST_DESCRIBE_STRUCT(Layer, (),
                      (name, op, call, attributes, inputs, outputs, permissions, framework, origin))
BOOST_DESCRIBE_STRUCT(Source, (), (tensor, kind, recipe, synthetic, left_out))
BOOST_DESCRIBE_STRUCT(Graph, (), (name, storages, tensors, sources, layers, outputs))
BOOST_DESCRIBE_STRUCT(LibraryFile, (), (name, version, path))
BOOST_DESCRIBE_STRUCT(StackDescription, (),
                      (backend, device, driver, libraries, properties, environment, warnings))
BOOST_DESCRIBE_STRUCT(Place, (), (output, position))
BOOST_DESCRIBE_STRUCT(JudgedElement, (), (place, value, reference, allowed))
BOOST_DESCRIBE_STRUCT(OperandExcerpt, (), (operand, offsets, bits))
BOOST_DESCRIBE_STRUCT(OperandValue, (), (input, value))
BOOST_DESCRIBE_STRUCT(NewNonfinite, (), (place, value, from_input, elementwise, operands))
BOOST_DESCRIBE_STRUCT(Finding, (),
                      (verdict, note, precision, noise_ratio, elements, failing, first_failures,
                       worst, evidence, first_nonfinite, diagnosis, remedies))
BOOST_DESCRIBE_STRUCT(Launch, (), (library, algorithm, method, settings, kernels))
BOOST_DESCRIBE_STRUCT(TensorRecord, (), (digests, stored, dataset))
BOOST_DESCRIBE_STRUCT(LayerRecord, (), (status, launch, input_digests, finding, nonfinite))
BOOST_DESCRIBE_STRUCT(ProgramResult, (), (tensor, kind, name, step, layers_before))
BOOST_DESCRIBE_STRUCT(Recording, (),
                      (producer, referee, keep, stack, graph, tensors, layers, notes, rank,
                       results))

}  // namespace firstdiff
