class MeshglassError(Exception):
    """Something the user can mend. The command line prints it without a traceback."""


class ProbeError(MeshglassError):
    """A test that could not be carried out. It says nothing about the network."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
