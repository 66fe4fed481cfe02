"""Why a team falls short, for audit and plan."""
