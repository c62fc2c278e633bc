"""The errors that a user can act on. The command line prints each as one line."""


class EvomarlError(Exception):
    """Something that the user gave, or the machine lacks, stops the work."""


class SettingError(EvomarlError, ValueError):
    """A setting is unknown, out of range, or does not suit the others."""


class StoredFileError(EvomarlError):
    """A run folder's file is missing, damaged, foreign, too new or not trusted."""


class TrainingError(EvomarlError):
    """Training cannot go on: an environment raised, or the numbers are no longer finite."""


class RulesError(SettingError):
    """A game's rules, or what is claimed of them, are at fault."""


class MismatchError(TrainingError):
    """A team does not earn in independent play what training believed of it."""
