"""What several of DeepSpeed's workflows have in common. The files in `sessions/` build on these."""

from dsci.model.workflow import Container, Input, PathFilter, PathsGate, Triggers

DAILY = "0 0 * * *"
DOCUMENTATION = ("docs/**", "blogs/**")
INFERENCE_V2 = ("deepspeed/inference/v2/**", "tests/unit/inference/v2/**")
RUNTIME_CORE = (
    "deepspeed/runtime/engine.py",
    "deepspeed/runtime/bf16_optimizer.py",
    "deepspeed/runtime/utils.py",
    "deepspeed/runtime/pipe/engine.py",
    "deepspeed/runtime/zero/stage_1_and_2.py",
    "deepspeed/runtime/zero/stage3.py",
    "deepspeed/runtime/zero/partition_parameters.py",
    "deepspeed/runtime/zero/partitioned_param_coordinator.py",
    "deepspeed/runtime/zero/parameter_offload.py",
)
LATEST_TRANSFORMERS = ("--latest", "transformers")
# A phase's arguments that do what DS_MULTIRANK_ONLY=1 does, also in a tree from before that variable.
MULTI_RANK_ONLY = ("-p", "dsci_payload.testing.multi_rank_only")

# With no path filter, so that the check can be required.
EVERY_CHANGE = Triggers(manual=True, pull_request=PathFilter(), merge_queue=("master",), schedule=DAILY)
CHANGES_TO_MASTER = Triggers(manual=True, pull_request=PathFilter(branches=("master",)), push=("master",))
CODE_GATE = PathsGate(ignore=DOCUMENTATION, ignore_on_pull_requests=INFERENCE_V2)

AWS_CONTAINER = Container("nvidia/cuda:12.6.3-devel-ubuntu22.04", options=("--gpus all", "--shm-size 32G"))
MODAL_LAUNCHER = "it starts Modal's machines, with Modal's secrets"


def nightly(workflow: str, *paths: str, scheduled_options: tuple[str, ...] = ()) -> Triggers:
    """By hand, daily, and for pull requests that change the workflow's own file or one of the paths."""
    return Triggers(
        manual=True,
        pull_request=PathFilter(paths=(f".github/workflows/{workflow}.yml", *paths)),
        schedule=DAILY,
        scheduled_options=scheduled_options,
    )


def version_inputs(torches: tuple[str, ...], default: str, build: str) -> tuple[Input, ...]:
    """The fields with which a manual run chooses its torch and its transformers."""
    presets = tuple((f"{version}-{build}", f"torch=={version}") for version in torches)
    source = "transformers_source"
    return (
        Input("torch_preset", "--with", "The torch to test", f"{default}-{build}", choices=presets),
        Input(source, "", "Where transformers comes from", "git", choices=(("pypi", ""), ("git", ""))),
        Input(
            "transformers_version",
            "--with",
            "With pypi: its release",
            "4.51.3",
            prefix="transformers==",
            only_if=(source, "pypi"),
        ),
        Input(
            "transformers_ref",
            "--ref",
            "With git: its branch or tag or commit",
            "main",
            prefix="transformers=",
            only_if=(source, "git"),
        ),
    )
