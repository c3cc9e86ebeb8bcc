"""Fetches the files of one commit of a Hugging Face repository by name, since mirrors serve no listing."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from ._extras import import_extra

_LISTING_TIMEOUT_SECONDS = 10


def list_files(repository: str, revision: str | None) -> list[str]:
    """Those on the Hub or, if it gives no listing, those in the cache."""
    hub = import_extra("huggingface_hub")
    try:
        listing = hub.model_info(repository, revision=revision, timeout=_LISTING_TIMEOUT_SECONDS)
        return [file.rfilename for file in listing.siblings]
    except Exception as error:  # the Hub's client passes on those of whatever HTTP library it uses
        cache = Path(hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
        reference = cache / "refs" / (revision or "main")
        folder = cache / "snapshots" / (reference.read_text() if reference.is_file() else revision or "main")
        if cached := [file.relative_to(folder).as_posix() for file in folder.rglob("*.gguf")]:
            return cached
        raise OSError(
            f"The files of {repository} could not be listed: {_cause(error)} "
            f"A file needs no listing if it is named, as in {repository}/FILE.gguf."
        ) from error


class Snapshot:
    """The commit that `first_file` comes from: the revision's newest or, offline, the cached one."""

    def __init__(self, repository: str, first_file: str, revision: str | None = None) -> None:
        self._hub = import_extra("huggingface_hub")
        self._errors = import_extra("huggingface_hub.errors")
        self._repository, self._first_file = repository, first_file
        try:
            path = self._download(first_file, revision)
        except Exception as error:
            may_be_gguf = _status(error) == 404 and first_file.endswith(".json")
            raise OSError(
                f"{repository} is not a folder here, and its {first_file} could not be fetched from the Hub: "
                f"{_cause(error)}" + f" For GGUF files, name one, as in {repository}:Q4_K_M." * may_be_gguf
            ) from error
        self.folder = path.parents[len(PurePosixPath(first_file).parts) - 1]
        self._commit = self.folder.name

    def is_cached(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def fetch(self, name: str) -> None:
        """Puts the file in `folder` if the commit has it. Raises OSError if that cannot be told."""
        if self.is_cached(name) or self._is_known_absent(name):
            return
        try:
            self._download(name, self._commit)
        except Exception as error:
            # A mirror that lacks the whole commit answers 404 too, and that says nothing of one file.
            is_absent = isinstance(error, self._errors.RemoteEntryNotFoundError) or (
                _status(error) == 404 and self._is_served(self._first_file)
            )
            if not is_absent:
                raise OSError(
                    f"{name} of {self._repository} is not cached, and could not be fetched from the Hub: "
                    f"{_cause(error)} If the model has no such file, name its folder instead: {self.folder}"
                ) from error
            self._record_404(name)

    def _is_known_absent(self, name: str) -> bool:
        recorded = self._hub.try_to_load_from_cache(self._repository, name, revision=self._commit)
        if recorded is self._hub._CACHED_NO_EXIST:
            return True
        if self._cached_listing is not None:
            return name not in self._cached_listing
        return self._404_record(name).exists() and not self._is_served(name)  # a mirror may catch up

    @cached_property
    def _cached_listing(self) -> set[str] | None:
        """What `snapshot_download` leaves behind, in the releases of the client that keep it."""
        if hasattr(self._hub, "get_cached_repo_tree"):
            with suppress(self._errors.CachedRepoTreeNotFoundError):
                files = self._hub.get_cached_repo_tree(self._repository, revision=self._commit)
                return {file.path for file in files}
        return None

    def _404_record(self, name: str) -> Path:
        """The client records a 404 only if it has the Hub's own headers, which mirrors leave out.

        Ours has another name than the client's, since other libraries would take that one as final.
        """
        return self.folder.parents[1] / ".no_exist" / self._commit / f"{name}.404"

    def _record_404(self, name: str) -> None:
        with suppress(OSError):  # a read-only cache still serves while the mirror answers
            self._404_record(name).parent.mkdir(parents=True, exist_ok=True)
            self._404_record(name).touch()

    def _is_served(self, name: str) -> bool:
        try:
            self._hub.get_hf_file_metadata(
                self._hub.hf_hub_url(self._repository, name, revision=self._commit)
            )
        except Exception:
            return False
        return True

    def _download(self, name: str, revision: str | None) -> Path:
        class Bar(import_extra("huggingface_hub.utils").tqdm):  # type: ignore[misc]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                is_small = name.endswith((".json", ".jinja"))
                super().__init__(*args, **kwargs | {"desc": name, "disable": is_small})

        return Path(self._hub.hf_hub_download(self._repository, name, revision=revision, tqdm_class=Bar))


def _unwrapped(error: Exception) -> BaseException:
    """The client reports most failures as a file missing from the cache, and blames the connection."""
    return (error.__cause__ or error) if isinstance(error, FileNotFoundError) else error


def _status(error: Exception) -> int | None:
    return getattr(getattr(_unwrapped(error), "response", None), "status_code", None)


def _cause(error: Exception) -> str:
    return " ".join(str(_unwrapped(error)).split()).rstrip(".") + "."
