"""Trains a tiny GPT with Megatron-DeepSpeed's own pretrain_gpt.py, on each of DeepSpeed's engines.

On a GPU it runs in float16, with apex's Adam and layer norm.
"""

from __future__ import annotations

import functools
import json
import math
import os
import re
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

MEGATRON = Path(__file__).parents[1]
VOCABULARY = 127
STEPS = 60
# With more, the attention of the current pin fails to take a view of its queries.
MICRO_BATCH = 1
BATCH = 4
LOSS_OF_GUESSING = math.log(VOCABULARY)
ARGUMENTS = (
    *("--num-layers=2", "--hidden-size=64", "--num-attention-heads=4"),
    *("--seq-length=64", "--max-position-embeddings=64"),
    *("--tokenizer-type=NullTokenizer", f"--vocab-size={VOCABULARY}"),
    *("--data-impl=mmap", "--split=100,0,0", "--num-workers=0", "--eval-iters=0"),
    *(f"--micro-batch-size={MICRO_BATCH}", f"--global-batch-size={BATCH}", f"--train-iters={STEPS}"),
    *("--lr=0.003", "--lr-decay-style=constant", "--log-interval=1"),
    # Without dropout, two trainings from one seed can be compared step by step.
    *("--seed=1234", "--hidden-dropout=0", "--attention-dropout=0"),
    # Megatron decays only matrices, and under ZeRO 3 every parameter looks like a vector to it.
    "--weight-decay=0",
    # Megatron always compiles these kernels for compute capability 7.0 too, which CUDA 13 refuses.
    "--no-masked-softmax-fusion",
    # It needs the gradient buffers of Megatron's own optimizer, which DeepSpeed replaces.
    "--no-gradient-accumulation-fusion",
)


@dataclass(frozen=True)
class Engine:
    zero_stage: int
    pipeline: bool = False

    def __str__(self) -> str:
        return f"pipeline-zero{self.zero_stage}" if self.pipeline else f"zero{self.zero_stage}"


Trainer = Callable[[Engine], list[float]]
# Not the engine without ZeRO: in float16, DeepSpeed 0.19.6 divides its gradients by a loss scale that it
# never applied, so it learns a little more slowly than the others.
REFERENCE = Engine(2)
COMPARED = (Engine(1, pipeline=True), Engine(3))


@pytest.fixture(scope="module")
def losses_of(tmp_path_factory: pytest.TempPathFactory) -> Trainer:
    """Gives the loss at each step. An engine trains once, however many tests ask."""
    corpus = write_corpus(tmp_path_factory.mktemp("corpus"))
    return functools.cache(lambda engine: train(engine, corpus, tmp_path_factory.mktemp(str(engine))))


@pytest.mark.parametrize("engine", [Engine(0), REFERENCE, *COMPARED], ids=str)
def test_the_loss_falls(losses_of: Trainer, engine: Engine) -> None:
    losses = losses_of(engine)
    assert losses[0] == pytest.approx(LOSS_OF_GUESSING, rel=0.05)
    assert losses[-1] < losses[0] / 4, f"The loss went from {losses[0]} to {losses[-1]} in {STEPS} steps."


@pytest.mark.parametrize("engine", COMPARED, ids=str)
def test_the_losses_follow_those_of_zero2(losses_of: Trainer, engine: Engine) -> None:
    # On a GPU, ZeRO 3 starts from slightly different weights.
    assert losses_of(engine) == pytest.approx(losses_of(REFERENCE), abs=0.1)


def write_corpus(folder: Path) -> Path:
    """Each token decides the next, so even a tiny model learns the text in a few steps."""
    from megatron.data.indexed_dataset import MMapIndexedDatasetBuilder

    prefix = folder / "counting"
    builder = MMapIndexedDatasetBuilder(f"{prefix}.bin")
    for start in range(VOCABULARY):
        builder.add_item(torch.arange(start, start + 2 * VOCABULARY) % VOCABULARY)
        builder.end_document()
    builder.finalize(f"{prefix}.idx")
    return prefix


def train(engine: Engine, corpus: Path, folder: Path) -> list[float]:
    half_precision = torch.cuda.is_available()
    settings = {
        "train_batch_size": BATCH,
        "train_micro_batch_size_per_gpu": MICRO_BATCH,
        "gradient_clipping": 1.0,
        # The default buckets take gigabytes.
        "zero_optimization": {"stage": engine.zero_stage, "reduce_bucket_size": 50_000},
        # The default scale overflows at first, and those steps are skipped.
        "fp16": {"enabled": half_precision, "initial_scale_power": 8},
    }
    (folder / "deepspeed.json").write_text(json.dumps(settings))
    command = [sys.executable, str(MEGATRON / "pretrain_gpt.py"), *ARGUMENTS, f"--data-path={corpus}"]
    command += ["--deepspeed", "--deepspeed_config=deepspeed.json", f"--zero-stage={engine.zero_stage}"]
    if half_precision:
        command.append("--fp16")
    if not engine.pipeline:
        command.append("--no-pipeline-parallel")
    finished = subprocess.run(
        command, cwd=folder, env=rank_variables(), capture_output=True, text=True, errors="replace"
    )
    print(finished.stdout)
    print(finished.stderr, file=sys.stderr)
    if finished.returncode:
        _, heading, traceback = finished.stderr.rpartition("Traceback (most recent call last):")
        reason = f"{heading}{traceback[-4000:]}"
        pytest.fail(f"pretrain_gpt.py exited with status {finished.returncode}.\n{reason}", pytrace=False)
    losses = [float(loss) for loss in re.findall(r"\| lm loss: (\S+) \|", finished.stdout)]
    assert len(losses) == STEPS, "Megatron logs no loss for a step that was skipped or gave NaN."
    return losses


def rank_variables() -> dict[str, str]:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        free_port = listener.getsockname()[1]
    return {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port),
        "WORLD_SIZE": "1",
        "RANK": "0",
        "LOCAL_RANK": "0",
        # Megatron's Makefile would ask python3-config, which is absent or belongs to another Python.
        "MAKEFLAGS": f"LIBEXT={sysconfig.get_config_var('EXT_SUFFIX')}",
    }
