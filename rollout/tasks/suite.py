"""`rollout.Suite`: tasks, their splits, and the sites that they need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field

from rollout.config.choices import SuiteChoice
from rollout.config.imports import check_arguments, import_module
from rollout.config.validation import StrictModel, dotted, validate
from rollout.config.values import BaseUrl, Seconds
from rollout.core.errors import ConfigError, locate, suggest
from rollout.tasks.entry import TaskEntry
from rollout.tasks.registry import make_entry
from rollout.tasks.sites import Hook, Site, SiteNeeds, answers

#: Imported when a config names them.
_BUILT_IN = {
    "webarena-verified": "rollout.suites.webarena_verified",
    "webarena-infinity": "rollout.suites.webarena_infinity",
    "mobilegym": "rollout.suites.mobilegym",
    "android-world": "rollout.suites.android_world",
    "warc-bench": "rollout.suites.warc_bench",
}


def _is_path(pattern: str) -> str:
    if not pattern.startswith("/"):
        raise ValueError(f"{pattern!r} is not a path. Begin it with /, as in /search or /api/*.")
    return pattern


class _SiteArguments(StrictModel):
    instances: list[BaseUrl] = Field(min_length=1)
    reset_s: Seconds
    down_s: Seconds
    safe_paths: list[Annotated[str, AfterValidator(_is_path)]]


class Suite:
    """A set of tasks with the sites that they run on.

    A subclass is registered by `class Forum(Suite, name="forum")`. For each entry
    `{suite: forum, options: {...}}` of a config, the driver builds it as `Forum(**options)`, and
    its `__init__` calls `add_site` and `add_task`.

        class Forum(rollout.Suite, name="forum"):
            def __init__(self, urls):
                self.add_site("forum", urls)
                self.add_task("forum.find-post", FindPost, reads="forum", splits="train")
    """

    _registry: ClassVar[dict[str, type["Suite"]]] = {}
    _sites: dict[str, Site]
    _tasks: dict[str, tuple[TaskEntry, Sequence[str]]]

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls._registry[name] = cls

    def __new__(cls, *arguments: Any, **options: Any) -> "Suite":
        # Here, so that a subclass need not call `super().__init__()`.
        suite = super().__new__(cls)
        suite._sites, suite._tasks = {}, {}
        return suite

    def add_site(
        self,
        name: str,
        instances: str | Sequence[str],
        reset: Hook | None = None,
        check: Hook = answers,
        *,
        reset_s: float = 900.0,
        down_s: float = 60.0,
        shared: bool = True,
        starts_clean: bool = False,
        safe_paths: str | Sequence[str] = (),
    ) -> None:
        """Declares the site `name`, whose `instances` are the addresses of its copies.

        - `reset(address)` restores a copy within `reset_s`. A site that any task changes
          needs one.
        - `check(address)` tells whether a copy is up. By default it has to answer with a
          status below 500. Both hooks run on the driver, each call on a thread of its own,
          and fail by raising or by returning False.
        - Episodes wait for `down_s` while no copy works, and then fail.
        - If the site is not `shared`, every episode counts as changing it.
        - Unless it `starts_clean`, a copy is reset before its first use too.
        - An agent whose task only reads the site can send it no request that may change it,
          such as a POST, except to `safe_paths`, such as `["/search", "/api/reports/*"]`.
        """
        listed = [instances] if isinstance(instances, str) else instances
        given = {"instances": listed, "reset_s": reset_s, "down_s": down_s}
        given["safe_paths"] = list(_names(safe_paths))
        checked = validate(_SiteArguments, given, lambda key: f"site '{name}': {dotted(key)}")
        addresses = tuple(dict.fromkeys(each.rstrip("/") for each in checked.instances))
        self._sites[name] = Site(
            name,
            addresses,
            reset,
            check,
            checked.reset_s,
            checked.down_s,
            shared,
            starts_clean,
            tuple(checked.safe_paths),
        )

    def add_task(
        self,
        id: str,
        task_class: Callable[..., Any],
        task_kwargs: Mapping[str, Any] | None = None,
        *,
        splits: str | Sequence[str] = (),
        reads: str | Sequence[str] = (),
        changes: str | Sequence[str] = (),
        tags: Mapping[str, object] | None = None,
        backend: str | None = None,
        max_episode_steps: int | None = None,
        left_out: str | None = None,
    ) -> None:
        """Add a task, as `register_task` would, that `reads` some sites and `changes` others.

        Before its `setup`, the task's attribute `sites` is set to the address that it has been
        leased for each of them, by name. `left_out` says why the task cannot be played. It is then
        only listed, by `rollout tasks`.

        `id`, `task_class`, `task_kwargs`, `backend` and `max_episode_steps` are as for
        `register_task`. `splits`, `reads` and `changes` each take a name or a list. `tags`
        are stored with each episode, and so is its split.
        """
        if id in self._tasks:
            raise ConfigError(f"the task '{id}' is added twice.")
        changed = _names(changes)
        read = tuple(each for each in _names(reads) if each not in changed)
        entry = replace(
            make_entry(id, task_class, task_kwargs, backend=backend),
            needs=SiteNeeds(read, changed) if read or changed else None,
            max_steps=max_episode_steps,
            left_out=left_out,
            tags={key: str(value) for key, value in (tags or {}).items()},
        )
        self._tasks[id] = entry, _names(splits)

    def _as_chosen(self, entries: list[TaskEntry]) -> list[TaskEntry]:
        return entries


def load_suite(choice: SuiteChoice) -> tuple[list[TaskEntry], list[Site]]:
    """The chosen tasks, with those that are left out last, and the sites that those need."""
    suite = _build(choice)
    tasks = list(suite._tasks.values())
    if choice.split is not None:
        known = {split for _, splits in tasks for split in splits}
        if choice.split not in known:
            raise ConfigError(f"there is no split '{choice.split}'. {suggest(choice.split, known)}")
        tasks = [(entry, splits) for entry, splits in tasks if choice.split in splits]
    entries = [
        _with_split(entry, choice.split or "+".join(splits))
        for entry, splits in tasks
        if choice.selects(entry.tags)
    ]
    entries = _named(entries, choice.only or ())
    if not entries:
        raise ConfigError("no task is left. Check `split` and `where`.")
    left_out = [entry for entry in entries if entry.left_out]
    if len(left_out) == len(entries):
        first = left_out[0]
        raise ConfigError(f"every chosen task is left out, as is {first.id}: {first.left_out}.")
    entries = choice.sampled((x for x in entries if not x.left_out), lambda entry: entry.id)
    for entry in entries:
        _check_needs(entry, suite._sites)
    needed = {name for entry in entries if entry.needs for name in entry.needs.sites}
    sites = [site for name, site in suite._sites.items() if name in needed]
    return suite._as_chosen(entries) + left_out, sites


def _with_split(entry: TaskEntry, split: str) -> TaskEntry:
    return replace(entry, tags={"split": split} | entry.tags) if split else entry


def _named(entries: list[TaskEntry], patterns: Sequence[str]) -> list[TaskEntry]:
    """A pattern that begins with `!` leaves its tasks out."""
    ids, wanted, unwanted = [entry.id for entry in entries], set[str](), set[str]()
    for given in patterns:
        pattern = given.removeprefix("!")
        if not (matches := [each for each in ids if fnmatchcase(each, pattern)]):
            raise ConfigError(f"only: no task matches '{pattern}'. {suggest(pattern, ids)}")
        (wanted if pattern == given else unwanted).update(matches)
    chosen = (wanted or set(ids)) - unwanted
    return [entry for entry in entries if entry.id in chosen]


def _build(choice: SuiteChoice) -> Suite:
    name = choice.suite
    if name in _BUILT_IN and name not in Suite._registry:
        import_module(_BUILT_IN[name])
    if name not in Suite._registry:
        raise ConfigError(
            f"there is no such suite. {suggest(name, {*Suite._registry, *_BUILT_IN})} "
            "Suites of your own are loaded through `imports`."
        )
    suite_class = Suite._registry[name]
    check_arguments(suite_class.__init__, {"self": None, **choice.options}, "options: the suite")
    try:
        return suite_class(**choice.options)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"it could not be built: {locate(error)}") from error


def _check_needs(entry: TaskEntry, sites: Mapping[str, Site]) -> None:
    needs = entry.needs or SiteNeeds()
    for name in needs.sites:
        if name not in sites:
            raise ConfigError(
                f"the task '{entry.id}' needs the site '{name}', which has no address. "
                "Give it one, or leave such tasks out with `only` or `where`."
            )
        if sites[name].reset is None and (name in needs.changes or not sites[name].shared):
            raise ConfigError(
                f"the task '{entry.id}' changes the site '{name}', which has no `reset`. "
                "Give it one, or leave such tasks out with `only` or `where`."
            )


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
