from dsci.commands.tasks import namespace

__all__ = ["namespace"]
