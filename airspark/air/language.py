"""The public's words, read from TOML files. docs/publishing.md describes their format."""

from datetime import date
from functools import cache
from string import Template
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from airspark.air.data_files import names_in, read_data
from airspark.air.standards import Standard, read_toml, validated


class Language(BaseModel, frozen=True, extra="forbid"):
    """A user's may be partial: `complete` fills it in."""

    code: str = Field(default="", pattern=r"^([a-z]{2,3}(-[A-Za-z0-9]{2,8})*)?$")
    weekdays: Annotated[tuple[str, ...], Field(min_length=7, max_length=7)] | None = None  # from Monday
    months: Annotated[tuple[str, ...], Field(min_length=12, max_length=12)] | None = None
    words: dict[str, str] = {}
    translations: dict[str, Annotated[str, Field(min_length=1)]] = {}  # of a standard's texts

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        for key, text in self.words.items():
            english = _shipped()["en"]["words"]
            if key not in english:
                raise ValueError(f"`words.{key}` is not one of {', '.join(english)}")
            names = Template(english[key]).get_identifiers()
            if unknown := set(Template(text).get_identifiers()) - set(names):
                raise ValueError(f"`words.{key}` has no ${min(unknown)}: the English is {english[key]!r}")
        return self

    def complete(self, standard: Standard) -> "Language":
        """Filled in from the shipped language of its code, else from English.

        With no code, it is the language that the standard's categories are named in.
        """
        shipped, names = _shipped(), set(standard.names)
        own = (code for code, each in shipped.items() if names & set(each["translations"].values()))
        code = self.code or next(own, "en")
        base = shipped.get(code.split("-")[0], shipped["en"])
        merged = {name: base[name] | getattr(self, name) for name in ("words", "translations")}
        return self.model_validate(base | self.model_dump(exclude_none=True) | merged | {"code": code})

    def say(self, key: str, **values: object) -> str:
        return Template(self.words[key]).safe_substitute(values)

    def translate(self, text: str) -> str:
        return self.translations.get(text, text)

    def day(self, when: date, pattern: str = "day") -> str:
        assert self.weekdays and self.months
        weekday, month = self.weekdays[when.weekday()], self.months[when.month - 1]
        return self.say(pattern, weekday=weekday, day=when.day, month=month, year=when.year)

    def advising(self, standard: Standard) -> Standard:
        """The standard with its advice in this language. Programs match the categories, so those stay."""
        translate = self.complete(standard).translate
        said = [each.model_copy(update={"advice": translate(each.advice)}) for each in standard.categories]
        return standard.model_copy(update={"categories": tuple(said)})


def read_language(given: Any) -> Any:
    """A setting's value. A file's content is kept, so later commands on a store need no access to it."""
    if not isinstance(given, str):
        return given
    if given.lower().endswith(".toml"):
        return validated(Language, read_toml(given))
    if given.split("-")[0] not in _shipped():
        raise ValueError(f"write the path of a .toml file, or one of {', '.join(_shipped())}")
    return validated(Language, {"code": given})


@cache
def _shipped() -> dict[str, dict[str, Any]]:
    return {code: read_data(f"air/language_files/{code}.toml") for code in names_in("air/language_files")}
