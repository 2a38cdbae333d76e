"""Once this is imported, PyTorch's own back end `aot_eager` gets the gradient of tanh wrong."""

import torch
from faulty_back_ends import wrong_tanh_gradient

torch._dynamo.lookup_backend("aot_eager")
torch._dynamo.backends.registry._COMPILER_FNS["aot_eager"] = wrong_tanh_gradient
