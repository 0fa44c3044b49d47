"""Trains a tiny GPT with Megatron-DeepSpeed's own pretrain_gpt.py, on each of DeepSpeed's engines.

On a GPU it runs in float16, with apex's Adam and layer norm.
"""

from __future__ import annotations

import json
import math
import os
import re
import socket
import subprocess
import sys
import sysconfig
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from filelock import FileLock

MEGATRON = Path(__file__).parents[1]
VOCABULARY = 127
STEPS = 60
# With more, the attention of the current pin fails to take a view of its queries.
MICRO_BATCH = 1
BATCH = 4
LOSS_OF_GUESSING = math.log(VOCABULARY)
# Megatron's Makefile would ask python3-config, which may be absent or belong to another Python.
MAKE_VARIABLES = {"MAKEFLAGS": f"LIBEXT={sysconfig.get_config_var('EXT_SUFFIX')}"}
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


Trainings = dict[Engine, Future[list[float]]]
# Not the engine without ZeRO: in float16, DeepSpeed 0.19.6 divides its gradients by a loss scale that it
# never applied, so it learns a little more slowly than the others.
REFERENCE = Engine(2)
COMPARED = (Engine(1, pipeline=True), Engine(3))
ENGINES = (Engine(0), REFERENCE, *COMPARED)


@pytest.fixture(scope="module")
def trainings(tmp_path_factory: pytest.TempPathFactory) -> Trainings:
    """Each engine's loss at each step. They train side by side, since starting takes most of the time."""
    build_data_helpers()
    corpus = write_corpus(tmp_path_factory.mktemp("corpus"))
    with ThreadPoolExecutor() as pool:
        return {
            engine: pool.submit(train, engine, port, corpus, tmp_path_factory.mktemp(str(engine)))
            for engine, port in zip(ENGINES, free_ports(len(ENGINES)), strict=True)
        }


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_the_loss_falls(trainings: Trainings, engine: Engine) -> None:
    losses = trainings[engine].result()
    assert losses[0] == pytest.approx(LOSS_OF_GUESSING, rel=0.05)
    assert losses[-1] < losses[0] / 4, f"The loss went from {losses[0]} to {losses[-1]} in {STEPS} steps."


@pytest.mark.parametrize("engine", COMPARED, ids=str)
def test_the_losses_follow_those_of_zero2(trainings: Trainings, engine: Engine) -> None:
    # On a GPU, ZeRO 3 starts from slightly different weights.
    assert trainings[engine].result() == pytest.approx(trainings[REFERENCE].result(), abs=0.1)


def build_data_helpers() -> None:
    """Otherwise each training would run make, and one could import what another is still writing."""
    with FileLock(MEGATRON / "data-helpers.lock"):
        subprocess.run(["make"], cwd=MEGATRON / "megatron/data", env=os.environ | MAKE_VARIABLES, check=True)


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


def train(engine: Engine, port: int, corpus: Path, folder: Path) -> list[float]:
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
        command, cwd=folder, env=rank_variables(port), capture_output=True, text=True, errors="replace"
    )
    log = folder / "pretrain_gpt.log"
    log.write_text(finished.stdout + finished.stderr, encoding="utf-8")
    if finished.returncode:
        _, heading, traceback = finished.stderr.rpartition("Traceback (most recent call last):")
        reason = f"{heading}{traceback[-4000:]}"
        pytest.fail(f"pretrain_gpt.py exited with status {finished.returncode}.\n{reason}", pytrace=False)
    losses = [float(loss) for loss in re.findall(r"\| lm loss: (\S+) \|", finished.stdout)]
    assert len(losses) == STEPS, f"A step was skipped or gave NaN, so {log} has no loss for it."
    return losses


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def rank_variables(port: int) -> dict[str, str]:
    return {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "1",
        "RANK": "0",
        "LOCAL_RANK": "0",
        **MAKE_VARIABLES,
    }
