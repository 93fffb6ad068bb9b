"""Typed arguments for plugins and solvers. Their models also yield the policy's JSON Schema."""

from typing import Annotated, Any, ClassVar, Generic, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema
from typing_extensions import TypeVar

from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.flags import FLAG_WORDS


class Arguments(BaseModel):
    """Subclass this to declare arguments. Give a field an `alias` where the policy's key is no Python name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class PrefixedArguments(Arguments):
    """Arguments that also take any key that starts with `prefix`, such as a weight for each resource."""

    model_config = ConfigDict(extra="allow")

    prefix: ClassVar[str]
    prefixed_type: ClassVar[Any]

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler.resolve_ref_schema(handler(core_schema))
        value = TypeAdapter(cls.prefixed_type).json_schema()
        schema |= {"additionalProperties": False, "patternProperties": {f"^{cls.prefix.replace('.', '[.]')}.": value}}
        return schema

    @model_validator(mode="after")
    def _check_prefixed(self) -> Self:
        extra = self.model_extra or {}
        if unknown := [key for key in extra if not key.startswith(self.prefix)]:
            raise ValueError(f'unknown argument "{unknown[0]}"')
        if extra:
            values: Any = dict[str, self.prefixed_type]  # type: ignore[name-defined]
            TypeAdapter(values).validate_python(extra, strict=True)
        return self

    @property
    def prefixed(self) -> dict[str, Any]:
        """Those arguments, by the rest of their keys."""
        return {key.removeprefix(self.prefix): value for key, value in (self.model_extra or {}).items()}


def _flag(value: object) -> object:
    return FLAG_WORDS.get(value, value) if isinstance(value, str) else value


def _duration(text: str) -> str:
    parse_duration(text)
    return text


Flag = Annotated[bool, BeforeValidator(_flag), WithJsonSchema({"enum": [True, False, *FLAG_WORDS]})]
"""A boolean that may be quoted, as Volcano allows in arguments."""

Duration = Annotated[str, AfterValidator(_duration)]
"""Text that `parse_duration` accepts."""

ArgumentsT = TypeVar("ArgumentsT", bound=Arguments, default=Arguments)


class Configurable(Generic[ArgumentsT]):
    """Something that a policy names and configures. Its type parameter is its model of arguments."""

    arguments_model: ClassVar[type[Arguments]] = Arguments

    def __init__(self, arguments: ArgumentsT) -> None:
        self.arguments = arguments

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in vars(cls).get("__orig_bases__", ()):
            for model in get_args(base):
                if isinstance(model, type) and issubclass(model, Arguments):
                    cls.arguments_model = model
