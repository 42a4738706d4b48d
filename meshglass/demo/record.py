"""The file that marks a data directory as the demo's own."""

import msgspec
from msgspec import Struct

from meshglass.stack.datadir import DataDir, write_private
from probes.errors import MeshglassError

FILE = "demo.json"


class Record(Struct):
    days: int
    anchor: float  # when it first started
    whole: bool = False  # false while history is being written

    @classmethod
    def read(cls, data: DataDir) -> "Record | None":
        try:
            return msgspec.json.decode((data.path / FILE).read_bytes(), type=cls)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise MeshglassError(f"cannot read {data.path / FILE}: {error}") from error

    def save(self, data: DataDir) -> None:
        write_private(data.path / FILE, msgspec.json.encode(self).decode())
