"""Check that a stored JSON file has the fields that its readers rely on."""

from pathlib import Path
from typing import Any

from structattack.engine.data.durable import read_json
from structattack.engine.errors import UserError

NUMBER = int | float


def read_shaped(path: Path, shape: Any) -> Any:
    value = read_json(path)
    require_shape(path, value, shape)
    return value


def require_shape(path: Path, value: Any, shape: Any, field: str = "") -> None:
    """A shape is a type, `[shape]` for a list, `{str: shape}` for any keys, or a dict of the required keys."""
    if not isinstance(value, type(shape) if isinstance(shape, list | dict) else shape):
        raise UserError(f"{path} is damaged: {f'its field {field}' if field else 'its content'} has the wrong type.")
    if isinstance(shape, list):
        for item in value:
            require_shape(path, item, shape[0], field)
    elif isinstance(shape, dict):
        for key in value if str in shape else shape:
            name = f"{field}.{key}".lstrip(".")
            if key not in value:
                raise UserError(f"{path} is damaged: it lacks the field {name}.")
            require_shape(path, value[key], shape.get(str) or shape[key], name)
