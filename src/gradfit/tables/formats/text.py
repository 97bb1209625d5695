"""A file's bytes as blocks of whole lines in UTF-8, whatever its compression, encoding and line ends."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, repeat
from pathlib import Path

import numpy as np
from msgspec import Struct

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import Note, option
from gradfit.tables.raw import Places

BLOCK_BYTES = 2**23
SAMPLE_BYTES = 2**19
# From the strictest to the one that almost any bytes fit.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}


class Lines(Struct, frozen=True):
    data: bytes  # ends with a line feed
    line: int
    lines: int
    share: float
    notes: tuple[Note, ...]


def count_byte(data: bytes, byte: bytes) -> int:
    """`data.count(byte)`, several times faster. The stride keeps each comparison in the cache."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == byte[0])) for at in range(0, len(codes), 2**18))


class TextFile(Struct, frozen=True):
    path: Path
    name: str
    compressed: bool
    encoding: str | None
    start: int = 0
    stop: int | None = None

    def places(self, line: int, steps: list[int] | None = None) -> Places:
        return Places("line", self.name, line, steps, (self.path, self.start) if self.start else None)

    def unpacked_size(self) -> int:
        """The size in bytes. That of gzip data is estimated from its first piece."""
        if not self.compressed:
            return self.path.stat().st_size
        data, share, _ = next(self._pieces([SAMPLE_BYTES]))
        return round(len(data) / share)

    def read(self, size: int) -> bytes:
        """The first `size` bytes, or a few more."""
        return next(self._pieces([size]))[0]

    def blocks(self, size: int, skip: int = 0) -> Iterator[Lines]:
        """The lines after the first `skip`, about `size` bytes at a time."""
        line = 1
        encoding = self.encoding
        decoder = None
        rest = b""
        notes: tuple[Note, ...] = ()
        # A header is read by itself, which saves copying the block to cut it off.
        for data, share, last in self._pieces(chain([0] * min(skip, 10), repeat(size))):
            # ASCII reads the same in UTF-8 and cp1252, so the choice waits for the first block that tells them apart.
            if encoding is None and not data.isascii():
                encoding = self._detect_encoding(data if last else _to_line_end(data))
                if encoding != "utf_8":
                    message = f"Read {self.name} as {_ENCODINGS[encoding]}. {option('encoding')} names another."
                    notes = (Note("encoding", message),)
            if encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                data = self._decode(decoder, data, last, line)
            if line == 1:
                data = data.removeprefix(codecs.BOM_UTF8)
            data, rest = _whole_lines(rest + data, last)
            lines = count_byte(data, b"\n")
            self._check_lengths(data, line)
            self._check_lengths(rest, line + lines)
            skipped = min(max(skip - line + 1, 0), lines)
            if skipped < lines:
                data = data.split(b"\n", skipped)[-1] if skipped else data
                yield Lines(data, line + skipped, lines - skipped, share, notes)
                notes = ()
            line += lines

    def _pieces(self, sizes: Iterable[int]) -> Iterator[tuple[bytes, float, bool]]:
        """The stored bytes, each size of them run on to a line's end; the share read; and whether they are the last."""
        try:
            stop = self.stop or self.path.stat().st_size
            with self.path.open("rb") as file, gzip.open(file) if self.compressed else nullcontext(file) as stream:
                file.seek(self.start)
                for size in sizes:
                    if self.compressed:
                        data = stream.read(size) + stream.readline(2**16)
                        last = not stream.peek(1)
                    else:
                        # Finding the line's end first saves copying the block to cut it there.
                        at = file.tell()
                        file.seek(at + size)
                        length = min(size + len(file.readline(2**16)), stop - at)
                        file.seek(at)
                        data = file.read(length)
                        last = len(data) < length or at + length == stop
                    yield data, (file.tell() - self.start) / max(stop - self.start, 1), last
                    if last:
                        return
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Cannot read {self.name}: the gzip data is truncated or damaged ({error}).") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}.") from None

    def _detect_encoding(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        # The library's own ranking is made for prose. It takes a minus sign among digits for cp1252.
        matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=10, preemptive_behaviour=False)
        if not matches:
            raise InputError(
                f"Cannot read {self.name}: it is not text in UTF-8, UTF-16 or cp1252. "
                f"Name its encoding with {option('encoding')}."
            )
        return min((match.encoding for match in matches), key=list(_ENCODINGS).index)

    def _decode(self, decoder: codecs.IncrementalDecoder, data: bytes, last: bool, line: int) -> bytes:
        try:
            return decoder.decode(data, last).encode()
        except UnicodeError as error:
            line += data.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"Cannot read {self.places(line).of(0)} as {getattr(error, 'encoding', self.encoding)} text. "
                f"Use {option('encoding', 'cp1252')} or the like to name the file's encoding."
            ) from None

    def _check_lengths(self, data: bytes, line: int) -> None:
        at = 0
        while len(data) - at > limits.LINE_BYTES:
            end = data.rfind(b"\n", at, at + limits.LINE_BYTES + 1)
            if end < 0:
                place = self.places(line).of(data.count(b"\n", 0, at))
                raise InputError(f"Cannot read {place}: it is longer than the limit of {limits.LINE_BYTES:,} bytes.")
            at = end + 1


def _to_line_end(data: bytes) -> bytes:
    """Bytes that do not stop in the middle of a character, not even a two-byte line end."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
    return data[:end] + b"\0" * (end % 2)


def _whole_lines(data: bytes, last: bool) -> tuple[bytes, bytes]:
    """The lines, each ending in LF or CRLF, and the start of an unfinished one."""
    if last:
        data = data if data.endswith(b"\n") or not data else data + b"\n"
    end = data.rfind(b"\n") + 1
    end = max(end, data.rfind(b"\r", end, -1) + 1)
    data, rest = data[:end], data[end:]
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        if codes[-1] == 13 or ((codes[:-1] == 13) & (codes[1:] != 10)).any():
            # CR CR LF is what Python's csv module writes on Windows when the file was opened without newline="".
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, rest
