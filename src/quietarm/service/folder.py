"""The campaigns in a folder of specs, which may be added, changed and removed while they run."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp

from quietarm._addresses import is_database_address
from quietarm._checks import shown
from quietarm.errors import Conflict, InvalidInput, QuietarmError
from quietarm.service.access import Tokens, campaign_tokens, readable_tokens, unknown_token
from quietarm.service.app import campaign_app
from quietarm.service.campaign import ServedCampaign, close_campaigns
from quietarm.service.open_files import OpenFiles
from quietarm.service.refused_edits import access_in_bad_spec, keep_refused, refused_edit
from quietarm.service.renamed import check_not_renamed
from quietarm.service.worker import log
from quietarm.spec.contextual import is_inline
from quietarm.spec.load import read_toml
from quietarm.spec.service import ServiceSection
from quietarm.store.tracker import stored_settings
from quietarm.study.serving import Served, load_service

SCAN_EVERY = 1.0  # seconds
RETRY_EVERY = 15.0  # seconds
LONGEST_NAME = 200  # bytes, which leaves room for the endings of a store's files
_NOT_BY_HTTP = ("data", "store", "federation", "warm_start")
_THE_SERVICES_OWN = {"host", "port", "certfile", "keyfile"}
_opening = ContextVar("opening", default="")

_Version = tuple[int, int]  # a file's time of change, and its size


@dataclass(frozen=True)
class FolderEntry:
    """A spec and what became of it. After a refused edit it runs on with its new tokens."""

    version: _Version
    campaign: ServedCampaign | None = None
    app: ASGIApp | None = None
    problem: str | None = None
    retry_at: float = 0.0
    access: ServiceSection | None = None  # from its latest edit, which may have been refused
    settings: dict[str, Any] | None = None  # the TOML values with which it runs
    tokens: Tokens | None = None  # who may know of it, if it does not run but its spec says


class CampaignFolder:
    """Each NAME.toml is the campaign NAME. Unless it names a store, that is NAME.db in `stores`.

    `open_bandit` takes a spec and a store. `callers` and `operators` are the service's tokens.
    `entries` is replaced and never changed, so any thread may read it.
    """

    def __init__(
        self,
        path: Path,
        open_bandit: Callable[[Served, str], Any],
        *,
        callers: list[str],
        operators: list[str],
        stores: Path | None = None,
    ) -> None:
        self.path, self.callers, self.operators = path, callers, operators
        self.entries: dict[str, FolderEntry] = {}
        self._open_bandit, self._stores = open_bandit, stores
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._busy: set[str] = set()
        self._files = OpenFiles()
        self._owners: dict[str, str] = {}  # of each store, the campaign's name

    def open(self) -> None:
        """Open every campaign, and then watch the folder."""
        for thread in [self._begin(name, version) for name, version in self._specs().items()]:
            thread.join()
        threading.Thread(target=self._watch, name="quietarm-folder", daemon=True).start()

    def close(self) -> None:
        """Stop every campaign, and let go of the stores."""
        with self._lock:
            self._closed.set()
            entries, self.entries = self.entries, {}
        close_campaigns(entry.campaign for entry in entries.values() if entry.campaign)

    def add(self, name: str, text: str) -> None:
        """Write a spec into the folder and start it, or do neither. The same again does nothing."""
        _check_name(name)
        path, content = self.path / f"{name}.toml", text.encode()
        with self._lock:
            if name in self._busy or name in self.entries or path.exists():
                running = name in self.entries and self.entries[name].campaign
                if running and path.exists() and path.read_bytes() == content:
                    return
                raise Conflict(f"There is already a campaign {shown(name)}. Choose another name.")
            self._busy.add(name)
        try:
            self._write(path, content)
            entry = self._load(name, _version(path), known_new=True)
            if entry.problem:
                path.unlink()
                raise InvalidInput(entry.problem)
            self._put(name, entry)
        except OSError as error:
            raise InvalidInput(
                f"The spec cannot be written to {self.path}: {error.strerror}. Let the service "
                "write there, or put the file there yourself."
            ) from None
        finally:
            self._busy.discard(name)

    def _write(self, path: Path, content: bytes) -> None:
        with tempfile.TemporaryDirectory(prefix=".quietarm-", dir=self.path) as scratch:
            (draft := Path(scratch, path.name)).write_bytes(content)
            try:
                settings = read_toml(draft)
            except InvalidInput as error:
                raise InvalidInput(str(error).replace(str(draft), "The spec")) from None
            # A token should not be enough to write any file, or to connect to any address.
            for key in filter(settings.__contains__, _NOT_BY_HTTP):
                raise InvalidInput(
                    f"A spec that is sent over HTTP cannot have a {key}. Take it out, or put the "
                    "file in the service's folder."
                )
            if "start_from" in settings and not is_inline(settings["start_from"]):
                raise InvalidInput(
                    "A spec that is sent over HTTP cannot name a file as start_from. Give the "
                    "model's JSON there, as text."
                )
            draft.rename(path)

    def _specs(self) -> dict[str, _Version]:
        found = [path for path in self.path.iterdir() if path.suffix == ".toml"]
        return {
            # A file's name need not be text. Such a spec is listed, as one that cannot be read.
            path.stem.encode(errors="replace").decode(): _version(path)
            for path in sorted(found)
            if not path.name.startswith(".") and path.is_file()
        }

    def _watch(self) -> None:
        before: dict[str, _Version] = {}
        while not self._closed.wait(SCAN_EVERY):
            try:
                found = self._specs()
            except OSError:  # a file went while it was looked at, or the folder is being replaced
                continue
            # Only what two scans agree on counts, since a file may be half written.
            for name in self.entries.keys() - found.keys() - before.keys() - self._busy:
                if not os.path.exists(self.path / f"{name}.toml"):  # it may just have been added
                    self._put(name, None)
                    self._forget_refusal(name)
            for name, version in found.items() & before.items():
                if self._is_due(name, version):
                    self._begin(name, version)
            before = found

    def _is_due(self, name: str, version: _Version) -> bool:
        with self._lock:
            entry = self.entries.get(name)
            if name in self._busy:
                return False
        if entry is None or entry.version != version:
            return True
        return entry.problem is not None and time.monotonic() >= entry.retry_at

    def _begin(self, name: str, version: _Version) -> threading.Thread:
        """Open a campaign in a thread of its own, so that a store that hangs holds up no other."""

        def start() -> None:
            try:
                self._update_access(name)
                self._put(name, self._load(name, version))
            finally:
                self._busy.discard(name)

        self._busy.add(name)
        thread = threading.Thread(target=start, name="quietarm-opening", daemon=True)
        thread.start()
        return thread

    def _update_access(self, name: str) -> None:
        """Apply a running campaign's tokens and `public_status`, whatever becomes of the rest."""
        entry = self.entries.get(name)
        if not entry or not (campaign := entry.campaign):
            return
        path, callers = self.path / f"{name}.toml", self.callers
        try:
            section = load_service(path).service
        except Exception:
            section = access_in_bad_spec(path, entry.access or campaign.limits)
            # A misspelt key must not let the service's callers in.
            callers = callers if campaign.tokens.has_callers(callers) else unknown_token()
        campaign.tokens = readable_tokens(section, callers, self.operators, name)
        self._put(name, replace(entry, app=campaign_app(campaign), access=section))

    def _load(self, name: str, version: _Version, *, known_new: bool = False) -> FolderEntry:
        old, tokens = self.entries.get(name, FolderEntry(version)), None
        path = self.path / f"{name}.toml"
        _opening.set(f"Campaign {name!r}: ")
        try:
            with nullcontext() if old.campaign else self._files.starting():
                _check_name(name)
                spec = load_service(path, settings := read_toml(path))
                tokens = campaign_tokens(spec.service, self.callers, self.operators, name)
                store = self._store(name, spec, settings)
                if not known_new:
                    check_not_renamed(spec, Path(store))
                campaign = self._campaign(name, spec, store, tokens)
        except Exception as error:  # whatever is wrong with one campaign, the others go on
            entry = old if old.campaign or known_new else self._as_before_restart(name) or old
            return self._refused(name, replace(entry, version=version, tokens=tokens), error)
        self._forget_refusal(name)
        return FolderEntry(version, campaign, campaign_app(campaign), settings=settings)

    def _refused(self, name: str, entry: FolderEntry, error: Exception) -> FolderEntry:
        known, campaign = isinstance(error, QuietarmError | OSError), entry.campaign
        state = "runs on with its earlier settings" if campaign else "cannot start"
        problem = f"The campaign {shown(name)} {state}. {error if known else repr(error)}"
        if campaign and entry.settings:
            access = entry.access or campaign.limits, campaign.tokens.has_callers(self.callers)
            try:
                keep_refused(self._note(name), self.path / f"{name}.toml", entry.settings, *access)
            except OSError:
                problem += " Put this right before a restart, or the campaign will not start."
            campaign.refused_edit = problem
        if problem != entry.problem:
            log.error("%s", problem, exc_info=None if known else error)
        return replace(entry, problem=problem, retry_at=time.monotonic() + RETRY_EVERY)

    def _as_before_restart(self, name: str) -> FolderEntry | None:
        """The campaign as it ran on when its spec was refused, if it did and its store is there."""
        if (edit := refused_edit(self._note(name), path := self.path / f"{name}.toml")) is None:
            return None
        # If this fails too, the spec's own fault is the one to report.
        with suppress(QuietarmError, OSError), self._files.starting():
            spec, access = load_service(path, edit.settings), ServiceSection(**edit.access)
            if stored_settings(store := self._store(name, spec, edit.settings)):
                callers = self.callers if edit.shared_callers else unknown_token()
                tokens = readable_tokens(access, callers, self.operators, name)
                campaign = self._campaign(name, spec, store, tokens)
                app = campaign_app(campaign)
                return FolderEntry((0, 0), campaign, app, access=access, settings=edit.settings)
        return None

    def _note(self, name: str) -> Path:
        return (self._stores or self.path) / f".{name}.refused"

    def _forget_refusal(self, name: str) -> None:
        with suppress(OSError):
            self._note(name).unlink()

    def _store(self, name: str, spec: Served, settings: dict[str, Any]) -> str:
        if self._stores and "store" not in settings:
            return str(self._stores / f"{name}.db")
        return spec.store

    def _campaign(self, name: str, spec: Served, store: str, tokens: Tokens) -> ServedCampaign:
        section = spec.service
        if ignored := sorted(section.model_fields_set & _THE_SERVICES_OWN):
            log.warning(
                "%s: in a folder, the command's flags set %s.", spec.path, ", ".join(ignored)
            )
        self._claim(name, store)
        bandit = self._open_bandit(spec, store)
        made = bandit.progress().decisions
        start = f"resumes after decision {made:,}" if made else "is new"
        log.info("Campaign %r %s. %s", name, start, bandit.guarantee.headline())
        return ServedCampaign(
            bandit, tokens, section, name=name, title=spec.title, units=spec.spec.units
        )

    def _claim(self, name: str, store: str) -> None:
        store = store if is_database_address(store) else os.path.realpath(store)
        with self._lock:
            owner = self._owners.get(store, name)
            running = owner in self.entries and self.entries[owner].campaign
            if owner != name and (running or owner in self._busy):
                raise InvalidInput(f"Its store is that of {shown(owner)}. Give each its own.")
            self._owners[store] = name

    def _put(self, name: str, entry: FolderEntry | None) -> None:
        """Replace or remove an entry, and close the campaign that is then left over."""
        new = entry.campaign if entry else None
        with self._lock:
            old = self.entries[name].campaign if name in self.entries else None
            unused: Iterable[ServedCampaign | None] = [new]
            if not self._closed.is_set():
                others = {key: each for key, each in self.entries.items() if key != name}
                self.entries = dict(sorted((others | ({name: entry} if entry else {})).items()))
                unused = [] if old is new else [old]
                if new:
                    new.worker.start()
        close_campaigns(filter(None, unused))


def log_warning(message: object, *place: object, **more: object) -> None:
    """For `warnings.showwarning`: log a warning with the campaign that is being opened."""
    log.warning("%s%s", _opening.get(), message)


def _version(path: Path) -> _Version:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _check_name(name: str) -> None:
    odd = not name.isprintable() or "/" in name or "\\" in name or name.startswith(".")
    if odd or not name.strip() or len(name.encode()) > LONGEST_NAME:
        raise InvalidInput(
            f"A campaign cannot be named {shown(name)}. Use up to {LONGEST_NAME} bytes of text, "
            "with no slash, no control character and no dot at the start."
        )
