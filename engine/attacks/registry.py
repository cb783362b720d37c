"""From --attack to an attack."""

from typing import TYPE_CHECKING

from structattack.engine.attacks.options import BUILT_IN, AttackOptions
from structattack.engine.errors import UserError
from structattack.engine.victims.locate import import_object, is_object, split_object

if TYPE_CHECKING:
    from structattack.engine.attacks.block import Attack
    from structattack.engine.attacks.structure import StructureAttack


def make_attack(options: AttackOptions, directory: str) -> "Attack | StructureAttack":
    """`directory` is where module:object is looked for first."""
    name = f"{__package__}.{options.attack}:{options.attack.title()}" if options.attack in BUILT_IN else options.attack
    if not is_object(name):
        raise UserError(f"--attack must be {', '.join(BUILT_IN)} or module:object, not {options.attack!r}.")
    found = import_object(*split_object(name, directory))
    if not (isinstance(found, type) and hasattr(found, "search")):
        raise UserError(f"{options.attack} is not an attack class. Derive it from structattack.engine.EditAttack.")
    return found(options)
