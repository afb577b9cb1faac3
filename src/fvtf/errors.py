"""The errors that a user can cause. Each message names the cause and the fix."""


class FvtfError(Exception):
    """A mistake in the input or the request, as opposed to a fault in the library."""


class ConfigError(FvtfError):
    """An option or setting is unknown, out of range or at odds with another."""


class DataError(FvtfError):
    """A table, picture or vector file cannot be used as it is."""


class FolderError(FvtfError):
    """A model folder is missing, damaged, too new, or cannot be written."""


class TrainingError(FvtfError):
    """Training cannot go on, for instance because the loss is no longer finite."""
