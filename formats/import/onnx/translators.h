// The ONNX operators that need more than their attributes renamed. operators.cpp lists them all.
#pragma once

#include "formats/import/onnx/translation.h"

namespace firstdiff::from_onnx {

// windows.cpp
void pad_convolution(Translation& node, size_t weight);
void conv(Translation& node);
void conv_transpose(Translation& node);
void average_pool(Translation& node);
void max_pool(Translation& node);
void resize(Translation& node);

// shapes.cpp
void reshape(Translation& node);
void squeeze(Translation& node);
void unsqueeze(Translation& node);
void expand(Translation& node);
void tile(Translation& node);
void slice(Translation& node);
void split(Translation& node);
void pad(Translation& node);

// indexing.cpp
void top_k(Translation& node);
void cumsum(Translation& node);
void trilu(Translation& node);
void nonzero(Translation& node);
void one_hot(Translation& node);

// random.cpp
void random_normal(Translation& node);
void random_uniform(Translation& node);
void bernoulli(Translation& node);
void multinomial(Translation& node);
void training_dropout(Translation& node, double ratio);

// norms.cpp
void batch_normalization(Translation& node);
void layer_normalization(Translation& node);
void skip_layer_normalization(Translation& node);
void group_normalization(Translation& node);

// quantized.cpp
void quantize_linear(Translation& node);
void dequantize_linear(Translation& node);
void qlinear_matmul(Translation& node);
void qlinear_conv(Translation& node);
void qgemm(Translation& node);
void matmul_nbits(Translation& node);
void qlinear_unary(Translation& node);
void qlinear_binary(Translation& node);
void qlinear_where(Translation& node);
void qlinear_average_pool(Translation& node);
void qlinear_softmax(Translation& node);

// sequences.cpp
void recurrent(Translation& node);
void dft(Translation& node);
void stft(Translation& node);

// attention.cpp
void attention(Translation& node);

// constants.cpp
ArrayPtr constant_value(const OnnxNode& node);
void constant_of_shape(Translation& node);
void shape(Translation& node);
void size(Translation& node);
void range(Translation& node);

// arithmetic.cpp
void softmax_of_opset(Translation& node, int64_t opset);
void softmax(Translation& node);
void selu(Translation& node);
void fast_gelu(Translation& node);
void quick_gelu(Translation& node);
void reduce(Translation& node);
void global_lp_pool(Translation& node);
void cast(Translation& node);
void cast_like(Translation& node);
void dropout(Translation& node);
void bit_shift(Translation& node);
void einsum(Translation& node);

}  // namespace firstdiff::from_onnx
