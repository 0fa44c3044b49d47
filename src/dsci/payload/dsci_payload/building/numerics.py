"""One check for each op that has a reference in torch. Each raises on a mismatch, or says how close it is."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any, Callable

import torch
from torch.nn import functional

# Not a multiple of any vector width, so both the vector loop and the remainder run.
_SIZE = 4099
_STEPS = 3
_RATE = 0.01
_DECAY = 0.1
_BETAS = (0.9, 0.99)
_EPSILON = 1e-8
# For |result - reference| <= tolerance * (1 + |reference|). One step moves a parameter by about _RATE.
_FLOAT32 = 1e-5
_FLOAT16 = 4e-3


def _random(*shape: int, seed: int, device: str = "cpu") -> Any:
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(device)


def _compare(pairs: dict[str, tuple[Any, Any]], tolerance: float) -> str:
    worst = 0.0
    for name, (result, reference) in pairs.items():
        error = float(((result.float().cpu() - reference.cpu()).abs() / (1 + reference.cpu().abs())).max())
        if not error <= tolerance:
            raise AssertionError(
                f"after {name}, the result differs from torch's by {error:.1e}, and {tolerance:g} is allowed"
            )
        worst = max(worst, error)
    return f"{', '.join(pairs)} within {worst:.1e} of torch (allowed: {tolerance:g})"


def _gradients() -> list[Any]:
    # Exact in bfloat16, which some ops take their gradients in.
    return [_random(_SIZE, seed=step).bfloat16().float() for step in range(1, _STEPS + 1)]


def _trained(make_optimizer: Callable[[list[Any]], Any], device: str = "cpu") -> Any:
    parameter = torch.nn.Parameter(_random(_SIZE, seed=0, device=device))
    optimizer = make_optimizer([parameter])
    for gradient in _gradients():
        parameter.grad = gradient.to(device)
        optimizer.step()
    return parameter.detach()


def _adamw() -> Any:
    return _trained(partial(torch.optim.AdamW, lr=_RATE, betas=_BETAS, eps=_EPSILON, weight_decay=_DECAY))


def _adagrad() -> Any:
    return _trained(partial(torch.optim.Adagrad, lr=_RATE, eps=1e-10, weight_decay=_DECAY))


def _lion() -> Any:
    """torch has neither Lion nor LAMB, so these two are the papers' formulas in torch's arithmetic."""
    parameter, momentum = _random(_SIZE, seed=0), torch.zeros(_SIZE)
    for gradient in _gradients():
        parameter = (
            parameter * (1 - _RATE * _DECAY) - _RATE * torch.lerp(gradient, momentum, _BETAS[0]).sign()
        )
        momentum = torch.lerp(gradient, momentum, _BETAS[1])
    return parameter


def _lamb() -> Any:
    parameter, mean, square = _random(_SIZE, seed=0), torch.zeros(_SIZE), torch.zeros(_SIZE)
    for step, gradient in enumerate(_gradients(), 1):
        mean, square = torch.lerp(gradient, mean, _BETAS[0]), torch.lerp(gradient**2, square, _BETAS[1])
        update = mean / (square.sqrt() + _EPSILON) + _DECAY * parameter
        trust = (parameter.norm() / update.norm()).clamp(0.01, 10)
        correction = (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)
        parameter = parameter - _RATE * correction * trust * update
    return parameter


def _optimizer(path: str, reference: Callable[[], Any], module: Any) -> str:
    package, name = path.split(".")
    optimizer = getattr(importlib.import_module(f"deepspeed.ops.{package}"), name)
    settings = {"lr": _RATE, "weight_decay": _DECAY, **({} if package == "adagrad" else {"betas": _BETAS})}
    from deepspeed.accelerator import get_accelerator

    device = get_accelerator().device_name() if name.startswith("Fused") else "cpu"
    return _compare(
        {f"{_STEPS} steps": (_trained(partial(optimizer, **settings), device), reference())}, _FLOAT32
    )


def _reflow(name: str, reference: Callable[[], Any], module: Any) -> str:
    """These have no `step()` outside an engine, so the library is called directly."""
    parameter = _random(_SIZE, seed=0)
    state = {"exp_avg": torch.zeros(_SIZE)}
    if name == "adam":
        state.update(exp_avg_sq=torch.zeros(_SIZE), epsilon=_EPSILON, bias_correction=True)
    getattr(module, f"reflow_create_{name}")(0, _RATE, *_BETAS, weight_decay=_DECAY)
    for step, gradient in enumerate(_gradients(), 1):
        update = getattr(module, f"reflow_{name}_update_state_halfgrad")
        given = {"weight_decay": _DECAY, "params_fp32": parameter, "grads": gradient.bfloat16()}
        update(0, step, _RATE, *_BETAS, combined_scale=1.0, **given, **state)
    getattr(module, f"reflow_{name}_memory_fence")()
    getattr(module, f"reflow_destroy_{name}")(0)
    return _compare({f"{_STEPS} steps": (parameter, reference())}, _FLOAT32)


def _quantizer(module: Any) -> str:
    groups, bits = 8, 8
    values = _random(groups, 512, seed=0, device="cuda").half()
    quantized, parameters = module.quantize(values, groups, bits, module.Symmetric)
    restored = module.dequantize(quantized, parameters, groups, bits, module.Symmetric)
    step = values.float().abs().amax(dim=1, keepdim=True) / 2 ** (bits - 1)
    expected = (values.float() / step).round().clamp(-128, 127)
    # Rounding at a tie may go either way.
    if (distance := float((quantized.view(groups, -1) - expected).abs().max())) > 1:
        raise AssertionError(f"quantize is {distance:g} levels from torch's, and 1 is allowed")
    closeness = _compare(
        {"dequantize": (restored.view(groups, -1), quantized.view(groups, -1) * step)}, _FLOAT16
    )
    return f"quantize within {distance:g} levels (allowed: 1), {closeness}"


def _layer_references() -> tuple[Any, Any, Any, dict[str, Any]]:
    shapes = ((2, 16, 512), (512,), (512,))
    values, scale, bias = (
        _random(*shape, seed=seed, device="cuda").half() for seed, shape in enumerate(shapes)
    )
    exact = values.float()
    references = {
        "layer_norm": functional.layer_norm(exact, (512,), scale.float(), bias.float(), 1e-5),
        "rms_norm": exact * (exact.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * scale.float(),
        "gelu": functional.gelu(exact + bias, approximate="tanh"),
        "relu": functional.relu(exact + bias),
    }
    return values, scale, bias, references


def _transformer_inference(module: Any) -> str:
    values, scale, bias, references = _layer_references()
    results = {
        "layer_norm": module.layer_norm(values, scale, bias, 1e-5),
        "rms_norm": module.rms_norm(values, scale, 1e-5),
        "gelu": module.bias_gelu_fp16(values.clone(), bias),
        "relu": module.bias_relu_fp16(values.clone(), bias),
    }
    return _compare({name: (results[name], references[name]) for name in results}, _FLOAT16)


def _inference_core_ops(module: Any) -> str:
    values, scale, bias, references = _layer_references()
    rows = values.view(-1, 512)
    results = {name: rows.clone() for name in references}
    module.layer_norm(results["layer_norm"], rows, scale, bias, 1e-5)
    module.rms_norm(results["rms_norm"], rows, scale, 1e-5)
    # In the order of DeepSpeed's ActivationType.
    for kind, name in enumerate(("gelu", "relu")):
        module.bias_activation(results[name], bias, kind)
    return _compare({name: (results[name].view_as(values), references[name]) for name in results}, _FLOAT16)


CHECKS: dict[str, Callable[[Any], str]] = {
    "cpu_adam": partial(_optimizer, "adam.DeepSpeedCPUAdam", _adamw),
    "cpu_adagrad": partial(_optimizer, "adagrad.DeepSpeedCPUAdagrad", _adagrad),
    "cpu_lion": partial(_optimizer, "lion.DeepSpeedCPULion", _lion),
    "reflow_cpu_adam": partial(_reflow, "adam", _adamw),
    "reflow_cpu_lion": partial(_reflow, "lion", _lion),
    "fused_adam": partial(_optimizer, "adam.FusedAdam", _adamw),
    "fused_lamb": partial(_optimizer, "lamb.FusedLamb", _lamb),
    "fused_lion": partial(_optimizer, "lion.FusedLion", _lion),
    "quantizer": _quantizer,
    "transformer_inference": _transformer_inference,
    "inference_core_ops": _inference_core_ops,
}
