from dsci.commands.project_sessions import register_project_sessions
from dsci.commands.sessions import register_sessions

register_project_sessions()
register_sessions()
