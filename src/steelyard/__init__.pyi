from .archive.model_file import load as load
from .runtime.errors import InputError as InputError
from .runtime.errors import Note as Note
