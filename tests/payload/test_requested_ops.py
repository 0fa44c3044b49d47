"""What DeepSpeed's builders made of a request for ops."""

import json
import os
import subprocess
import sys

from support.repositories import write

from dsci.host.package_data import PAYLOAD

BUILDERS = """
    class Builder:
        name, BUILD_VAR = "ampere", "DS_BUILD_AMPERE"
        absolute_name = lambda self: "ampere_op"
        sources = lambda self: ["ampere.cu"]
        def filter_ccs(self, ccs):
            return [cc for cc in ccs if cc >= "8"]
    ALL_OPS = {"ampere": Builder()}
"""
SETUP = """
import json, os
from dsci_payload.building.ops import OpRequest
from op_builder.all_ops import ALL_OPS
request = OpRequest({"ops": ["ampere"], "shard": None})
ALL_OPS["ampere"].filter_ccs(os.environ["TORCH_CUDA_ARCH_LIST"].split(";"))
print(json.dumps(request.outcome([{"module": "ampere_op"}])))
"""


def test_an_op_whose_builder_leaves_it_no_architecture_is_refused(tmp_path):
    write(tmp_path, {"op_builder/all_ops.py": BUILDERS})

    def op_for(architectures):
        variables = {**os.environ, "PYTHONPATH": str(PAYLOAD), "TORCH_CUDA_ARCH_LIST": architectures}
        (op,) = json.loads(
            subprocess.check_output([sys.executable, "-c", SETUP], cwd=tmp_path, env=variables)
        )
        return op["architectures"], op["dropped"], op["refusal"]

    assert op_for("7.5;8.0") == (["8.0"], ["7.5"], "")
    assert op_for("7.0;7.5") == ([], ["7.0", "7.5"], "its builder takes none of 7.0, 7.5")
