"""Pickling for workers, which have Maskwright and its libraries, but none of the user's own files."""

import sys
from importlib.metadata import packages_distributions

from ray import cloudpickle

from maskwright.failures import Failure

_OURS = {"maskwright", "maskwright_grammars"}  # An editable install does not list them.


def pack(value: object) -> bytes:
    """Classes and functions from outside any installed package go whole, with the globals that they use."""
    installed = sys.stdlib_module_names | packages_distributions().keys() | _OURS
    own = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in installed and getattr(module, "__name__", None) == name
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        failure = Failure("invalid_schema_file", f"The schema cannot be sent to the workers: {error}.")
        failure.hint = "A validator's connection, lock or open file must be made when it is first called."
        raise failure from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
