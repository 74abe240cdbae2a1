"""What a run may do in its folder. The one rule: nothing finished is replaced without --overwrite."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ftstore.cli.shards.records import File, Finish, Record, Records
from ftstore.cli.summary import some
from ftstore.errors import WriteError
from ftstore.io import disk
from ftstore.io.compression import unpacked_name
from ftstore.tables import formats
from ftstore.tables.converting import Counts, Job
from ftstore.tables.output import is_inside
from ftstore.tables.rejects import remove_rejects

_FLAGS = {"k": "-k", "columns": "--as", "input_format": "--from", "output_format": "--to"}
_HASHES = {"model": "another model", "space": "other models of the store"}


class Plan:
    """Sorts the jobs into `earlier` and `pending`, or raises WriteError. That alone writes nothing."""

    def __init__(self, folder: str, jobs: Sequence[Job], recipe: dict[str, Any], *, overwrite: bool) -> None:
        self.records, self._overwrite = Records(folder), overwrite
        self.recipe = json.loads(json.dumps(recipe))  # as it would be read back
        self._jobs = {self.records.name(job.target): job for job in jobs}
        self._sources = {name: File.seen(job.source) for name, job in self._jobs.items()}
        self._hashed: dict[str, File] = {}
        self._unfinished: set[str] = set()
        self._survey()
        self.earlier: list[Counts] = []
        self.pending: list[Job] = []
        for name, job in self._jobs.items():
            if counts := self._finished(name):
                self.earlier.append(counts)
            else:
                self.pending.append(self._with_outdated_rejects(name, job))

    def _survey(self) -> None:
        self._found = self.records.read()
        self._doubles = self._find_doubles()
        self._faults = {name: fault for name in self._jobs if (fault := self._fault(name))}
        if self._faults and not self._overwrite:
            (name, fault), others = next(iter(self._faults.items())), len(self._faults) - 1
            fault += f" ({some(others, 'other output')} cannot be written either)" if others else ""
            advice = "pass --overwrite to replace it, or give -o another folder"
            raise WriteError(f"{self._jobs[name].target}: cannot write: {fault}; {advice}")
        self._check_unrecorded()

    def _fault(self, name: str) -> str | None:
        """Why this output may not be written, or taken as finished."""
        record, source, target = self._found.get(name), self._sources[name], self._jobs[name].target
        for double in self._doubles[name]:
            return f"its input already has the output {self.records.target(double)}, and so would have two"
        exists = os.path.lexists(target)
        if record is None:
            return "it exists, and no run over shards has made it" if exists else None
        made = "it was made" if record.counts else "an unfinished run is making it"
        if record.recipe != self.recipe:
            return f"{made} {_difference(record.recipe, self.recipe)}"
        if record.counts:
            has_input = self._is_same(record.source, source)
        else:
            has_input = self._goes_on(record, has_output=exists)
        if not has_input:
            if record.source.path == source.path:
                return f"{made} from {source.path}, which has changed since"
            return f"{made} from {record.source.path}, not from {source.path}"
        if record.output and not self._is_same(record.output, File.seen(target)):
            return "it has been changed since it was made"
        return None

    def _goes_on(self, record: Record, *, has_output: bool) -> bool:
        """Whether this run has the input of an unfinished record, which holds no hash of it yet."""
        then, now = record.source, self._sources[record.name]
        if then.path == now.path:
            return then.is_untouched(now) or not has_output  # it may have been repaired since
        if not os.path.exists(then.path):  # moved, or mounted elsewhere
            return (then.size, then.stamp.written) == (now.size, now.stamp.written)
        return then.size == now.size and self._is_same(then.hashed(), now)

    def _is_same(self, then: File, now: File) -> bool:
        """Content decides, so a folder may be copied, moved, or mounted elsewhere on another machine."""
        if then.is_untouched(now):
            return True
        if then.size != now.size or not then.digest:
            return False
        if now.path not in self._hashed:
            self._hashed[now.path] = now.hashed()
        return then.digest == self._hashed[now.path].digest

    def _find_doubles(self) -> dict[str, list[Record]]:
        """For each job, the outputs of its input that have other names."""
        by_path, by_name, by_size = (defaultdict[Any, list[Record]](list) for _ in range(3))
        for name, record in self._found.items():
            if name not in self._jobs:
                by_path[unpacked_name(record.source.path)].append(record)
                by_name[formats.bare(name)].append(record)
                # Shards with no rows are all alike.
                if record.counts and record.counts.read and not os.path.exists(record.source.path):
                    by_size[record.source.size].append(record)
        doubles = {}
        for name, source in self._sources.items():
            found = [*by_path[unpacked_name(source.path)]]
            found += [
                record
                for record in by_name[formats.bare(name)]  # converted or copied since
                if not os.path.exists(record.source.path) or self._is_same(record.source, source)
            ]
            if name not in self._found or self._found[name].counts is None:
                found += [x for x in by_size[source.size] if self._is_same(x.source, source)]  # renamed since
            doubles[name] = list({record.name: record for record in found}.values())
        return doubles

    def _check_unrecorded(self) -> None:
        """A folder's copy may lack the hidden records. Not even --overwrite deletes a file without one."""
        new = {formats.bare(name): job for name, job in self._jobs.items() if name not in self._found}
        for folder in {os.path.dirname(job.target) for job in new.values()}:
            with disk.writing(folder):
                entries = os.listdir(folder) if os.path.isdir(folder) else []
            for path in (os.path.join(folder, entry) for entry in entries):
                name = self.records.name(path)
                if name in self._jobs or name in self._found or not os.path.isfile(path):
                    continue
                if (job := new.get(formats.bare(name))) and formats.output_format(name):
                    cause = f"{path} may hold the same rows; remove it, or give -o another folder"
                    raise WriteError(f"{job.target}: cannot write: {cause}")

    def _finished(self, name: str) -> Counts | None:
        record, place = self._found.get(name), self._jobs[name].rejects
        if record is None or name in self._faults:
            return None
        # Bad rows that are asked for, and are not there, take another pass. It gives the same output.
        if record.rejects and place and not self._rejects_stem(record, os.path.dirname(place.stem)):
            return None
        return record.counts

    def _rejects_stem(self, record: Record, folder: str) -> str | None:
        """That of a record's bad rows, if they are in this folder as it left them."""
        if record.rejects:
            now = File.seen(os.path.join(folder, os.path.basename(record.rejects.path)))
            if self._is_same(record.rejects, now):
                return os.path.splitext(now.path)[0]
        return None

    def _with_outdated_rejects(self, name: str, job: Job) -> Job:
        if job.rejects and (record := self._found.get(name)):
            outdated = self._rejects_stem(record, os.path.dirname(job.rejects.stem))
            return job._replace(rejects=job.rejects._replace(outdated=outdated))
        return job

    @contextmanager
    def begun(self) -> Iterator[None]:
        """Record the outputs that are to come, so that a run which would make them otherwise stops."""
        names = [self.records.name(job.target) for job in self.pending]
        self._unfinished = {name for name in names if not os.path.lexists(self._jobs[name].target)}
        self._refresh()
        try:
            # Of two runs that start together, the one that gets the first name goes on.
            for name in sorted(self._unfinished):
                record = Record(name, self.recipe, self._sources[name])
                if name in self._found:
                    self.records.write(record)
                elif not self.records.begin(record):
                    other = self.records.get(name)
                    if other and other[:3] != record[:3]:
                        self._survey()
            if names:
                self._survey()  # such a run may have given the same inputs other names
            yield
        finally:
            for name in self._unfinished:
                # An output whose record could not be finished keeps this one, which says whose it is.
                with suppress(WriteError):
                    ours = self.records.get(name) == Record(name, self.recipe, self._sources[name])
                    if ours and not os.path.lexists(self._jobs[name].target):
                        self.records.remove(name)

    def _refresh(self) -> None:
        """Note the new stamps of files that had to be read, so that the next run need not read them."""
        for name, job in self._jobs.items() if self._hashed else ():
            if (record := self._found.get(name)) and record.output and name not in self._faults:
                source = self._hashed.get(self._sources[name].path, record.source)
                output = self._hashed.get(os.path.realpath(job.target), record.output)
                if (source, output) != (record.source, record.output):
                    self.records.write(record._replace(source=source, output=output))

    def finish(self, job: Job, finish: Finish) -> None:
        """Call once the job's output is in place. Only then do the input's other outputs go."""
        name = self.records.name(job.target)
        for double in self._doubles[name]:
            path = self.records.target(double)
            with disk.writing(path), suppress(FileNotFoundError):
                # Through a link, the name may by now lead to an input.
                if is_inside(path, self.records.folder):
                    os.unlink(path)
            stem = job.rejects and self._rejects_stem(double, os.path.dirname(job.rejects.stem))
            if stem and stem != os.path.realpath(finish.counts.rejects or ""):
                remove_rejects(stem)
            self.records.remove(double.name)
        self.records.write(Record(name, self.recipe, *finish))
        self._unfinished.discard(name)


def _difference(then: dict[str, Any], now: dict[str, Any]) -> str:
    if not then:
        return "by ftstore 0.2.0, which did not record how"
    if then.get("version") != now["version"]:
        return f"by ftstore {then.get('version')}, and this is {now['version']}"
    if then.keys() != now.keys():
        return "by another command"
    keys = [key for key in now if then[key] != now[key]]
    if hashes := [_HASHES[key] for key in keys if key in _HASHES]:
        return f"with {hashes[0]}"
    keys = [key for key in keys if key != "new_columns"]  # they follow from the options
    return "with {}, and this run has {}".format(
        *(" and ".join(_option(key, recipe[key]) for key in keys) for recipe in (then, now))
    )


def _option(key: str, value: Any) -> str:
    flag = _FLAGS.get(key, "--" + key.replace("_", "-"))
    if value is None or value is False or value == []:
        return f"no {flag}"
    if value is True:
        return flag
    return f"{flag} {','.join(value) if isinstance(value, list) else value}"
