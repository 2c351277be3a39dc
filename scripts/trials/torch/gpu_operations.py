"""Runs a spread of operations on the GPU with fixed inputs, and prints a hash of each result as JSON."""

import hashlib
import json
import os

# cuBLAS is deterministic only with a fixed workspace.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
import torchvision
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape).to("cuda", dtype)


def attention(backend):
    inputs = [random(2, 4, 256, 64, dtype=torch.bfloat16).requires_grad_() for _ in range(3)]
    with sdpa_kernel(backend):
        result = functional.scaled_dot_product_attention(*inputs, is_causal=True)
    result.float().square().sum().backward()
    return result, inputs[0].grad


def positive_definite():
    matrix = random(64, 64)
    return matrix @ matrix.T + torch.eye(64, device="cuda")


def sparse():
    return random(128, 128).relu().to_sparse()


def rowwise_fp8_product():
    """On Hopper this runs sm_90a code."""
    left, right = (random(128, 128).to(torch.float8_e4m3fn) for _ in range(2))
    scales = torch.ones(128, 1, device="cuda"), torch.ones(1, 128, device="cuda")
    return torch._scaled_mm(left, right.T, *scales, out_dtype=torch.bfloat16)


def grouped_product():
    """So does this."""
    left, right = (random(4, 64, 64, dtype=torch.bfloat16) for _ in range(2))
    return torch._grouped_mm(left, right.transpose(1, 2))


def boxes():
    corners = random(200, 2).abs() * 10
    return torch.cat([corners, corners + 5], dim=1)


def training_steps():
    model = torchvision.models.resnet18(num_classes=10).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(3):
        optimizer.zero_grad()
        functional.cross_entropy(model(random(8, 3, 32, 32)), torch.arange(8, device="cuda")).backward()
        optimizer.step()
    return [model.conv1.weight, model.fc.weight]


OPERATIONS = {
    "matrix product": lambda: random(512, 512) @ random(512, 512),
    "matrix product, bfloat16": lambda: random(8, 64, 64, dtype=torch.bfloat16) @ random(64, 64, dtype=torch.bfloat16),
    "matrix product, float8": rowwise_fp8_product,
    "matrix product, grouped": grouped_product,
    "convolution": lambda: functional.conv2d(random(4, 8, 32, 32), random(16, 8, 3, 3)),
    "convolution, depthwise": lambda: functional.conv2d(random(4, 8, 32, 32), random(8, 1, 3, 3), groups=8),
    "attention, flash": lambda: attention(SDPBackend.FLASH_ATTENTION),
    "attention, efficient": lambda: attention(SDPBackend.EFFICIENT_ATTENTION),
    "reductions": lambda: [reduce(random(300, 3000), 1) for reduce in (torch.sum, torch.std, torch.argmax)],
    "softmax and layer norm": lambda: functional.layer_norm(random(64, 1000).softmax(1), [1000]),
    "sorting": lambda: [*random(100_000).sort(stable=True), *random(64, 1000).topk(10)],
    "unique": lambda: (random(10_000) * 10).int().unique(return_counts=True),
    "random numbers": lambda: torch.randn(10_000, device="cuda"),
    "FFT": lambda: torch.fft.irfft2(torch.fft.rfft2(random(4, 128, 128))),
    "solve": lambda: torch.linalg.solve(positive_definite(), random(64, 4)),
    "Cholesky, eigh and SVD": lambda: [
        torch.linalg.cholesky(positive_definite()),
        torch.linalg.eigvalsh(positive_definite()),
        torch.linalg.svdvals(positive_definite()),
    ],
    "batched LU": lambda: torch.linalg.lu_factor(random(200, 40, 40)),
    "sparse sum": lambda: (sparse() + sparse()).coalesce().to_dense(),
    "sparse product": lambda: torch.sparse.mm(sparse().sign(), random(128, 16).round()),
    "torchvision nms": lambda: torchvision.ops.nms(boxes(), random(200), 0.5),
    "torchvision roi_pool": lambda: torchvision.ops.roi_pool(random(1, 4, 64, 64), [boxes()], 4),
    "torchvision deform_conv2d": lambda: torchvision.ops.deform_conv2d(
        random(2, 3, 10, 10), random(2, 18, 8, 8), random(5, 3, 3, 3)
    ),
    "training steps": training_steps,
}


def digest(result):
    hashed = hashlib.sha256()
    for tensor in [result] if isinstance(result, torch.Tensor) else result:
        hashed.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return hashed.hexdigest()


def main():
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.cuda.init()
    results = {}
    for name, operation in OPERATIONS.items():
        torch.manual_seed(0)
        try:
            results[name] = digest(operation())
        except RuntimeError as error:
            results[name] = f"failed: {str(error).splitlines()[0]}"
    with open("/proc/self/maps") as maps:
        library = next(line.split()[-1] for line in maps if line.endswith("/libtorch_cuda.so\n"))
    places = {"library": library, "torchvision": torchvision.__file__}
    print(json.dumps({"results": results, "architectures": torch.cuda.get_arch_list(), **places}))


if __name__ == "__main__":
    main()
