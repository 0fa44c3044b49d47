"""The noxfile behind `dsci run`."""

from dsci.commands.sessions import register_sessions

register_sessions()
