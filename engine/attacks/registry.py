"""From --attack to an attack."""

from structattack.engine.attacks.block import Attack
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.viba import Viba
from structattack.engine.errors import UserError
from structattack.engine.victims.locate import import_object, is_object, split_object

_BUILT_IN = {"viba": Viba}


def make_attack(options: AttackOptions, directory: str) -> Attack:
    """`directory` is where module:object is looked for first."""
    if options.attack in _BUILT_IN:
        return _BUILT_IN[options.attack](options)
    if not is_object(options.attack):
        raise UserError(f"--attack must be {', '.join(_BUILT_IN)} or module:object, not {options.attack!r}.")
    found = import_object(*split_object(options.attack, directory))
    if not (isinstance(found, type) and hasattr(found, "search")):
        raise UserError(f"{options.attack} is not an attack class. Derive it from structattack.engine.EditAttack.")
    return found(options)
