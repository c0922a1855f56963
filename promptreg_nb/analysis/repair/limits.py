"""The limits of the search for a repair."""

from dataclasses import dataclass

from promptreg_nb.errors import InputError

# If one proposal in four is good, 16 contain one with probability 99%.
DEFAULT_ROUND_COUNT = 4
DEFAULT_PROPOSAL_COUNT = 4
_MAX_COUNT = 50


@dataclass(frozen=True, slots=True)
class SearchLimits:
    """Both apply to each slot."""

    round_count: int = DEFAULT_ROUND_COUNT
    # In one round.
    proposal_count: int = DEFAULT_PROPOSAL_COUNT

    def validate_counts(self) -> None:
        """Raise InputError for a count that is out of range."""
        for flag, value in (("--rounds", self.round_count), ("--proposals", self.proposal_count)):
            if type(value) is not int or not 1 <= value <= _MAX_COUNT:
                raise InputError(f"{flag}: expected a whole number from 1 to {_MAX_COUNT}, found {value!r}.")
