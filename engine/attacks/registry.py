"""From --attack to an attack."""

from importlib import import_module
from typing import TYPE_CHECKING

from structattack.engine.attacks.options import BUILT_IN, AttackOptions
from structattack.engine.errors import UserError, forbid_exit
from structattack.engine.victims.locate import Location, is_object, locate_object
from structattack.engine.victims.user_code import import_object, split_object

if TYPE_CHECKING:
    from structattack.engine.attacks.block import Attack
    from structattack.engine.attacks.structure import StructureAttack


def locate_attack(options: AttackOptions, directory: str) -> Location | None:
    """The source of a user's own attack; None for a built-in one."""
    return None if options.attack in BUILT_IN else locate_object(_object_name(options), directory)


@forbid_exit()
def make_attack(options: AttackOptions, directory: str) -> "Attack | StructureAttack":
    """`directory` is where module:object is looked for first."""
    if options.attack in BUILT_IN:
        return getattr(import_module(f"{__package__}.{options.attack}"), options.attack.title())(options)
    found = import_object(*split_object(_object_name(options), directory))
    if not (isinstance(found, type) and hasattr(found, "search")):
        raise UserError(f"{options.attack} is not an attack class. Derive it from structattack.engine.EditAttack.")
    return found(options)


def _object_name(options: AttackOptions) -> str:
    if not is_object(options.attack):
        raise UserError(f"--attack must be {', '.join(BUILT_IN)} or module:object, not {options.attack!r}.")
    return options.attack
