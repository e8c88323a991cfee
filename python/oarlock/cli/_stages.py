from oarlock.cli._progress import showing_stages

__all__ = ["showing_stages"]
