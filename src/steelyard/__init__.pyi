from .runtime.errors import InputError as InputError
from .runtime.errors import Note as Note
