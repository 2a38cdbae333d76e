"""Healthy work under switches that change the kernel or its arithmetic."""

import torch

torch.manual_seed(0)
matmul = torch.backends.cuda.matmul
a, b = torch.randn(1024, 8192, device="cuda"), torch.randn(8192, 1024, device="cuda")
images, filters = torch.randn(8, 64, 32, 32).cuda(), torch.randn(64, 64, 1, 1).cuda()
results = []

matmul.allow_fp16_accumulation = True
results.append(a.half() @ b.half())
matmul.allow_fp16_accumulation = False

torch.backends.cuda.preferred_blas_library("cublaslt")
matmul.allow_bf16_reduced_precision_reduction = False, False
results.append(a[:16].bfloat16() @ b.bfloat16())
matmul.allow_bf16_reduced_precision_reduction = True
torch.backends.cuda.preferred_blas_library("cublas")

for precision in ("ieee", "tf32"):
    torch.backends.cudnn.conv.fp32_precision = matmul.fp32_precision = precision
    results += [torch.nn.functional.conv2d(images, filters), a @ b]

torch.set_default_dtype(torch.float64)
results.append(torch.arange(9, device="cuda") / 7)
print([result.flatten()[1].item() for result in results])
