"""The invoke tasks: every task of every `*_tasks` module in this folder."""

import importlib
import pkgutil

from invoke.collection import Collection
from invoke.tasks import Task

from dsci import commands

namespace = Collection()
for _module in pkgutil.iter_modules(commands.__path__):
    if _module.name.endswith("_tasks"):
        for _member in vars(importlib.import_module(f"{commands.__name__}.{_module.name}")).values():
            if isinstance(_member, Task):
                namespace.add_task(_member)
