"""A token model's normaliser: a few kinds of pass, driven by what the builder learned of the original."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar, void
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, memmove

from ftstore.kernels.base.characters import LONGEST_CHARACTER, write_point
from ftstore.kernels.base.growing import Growing, make_room
from ftstore.kernels.base.shortcuts import BY_SETTLED_TEXT, BY_SKIPPED_STEP
from ftstore.kernels.base.spans import Span, is_continuation
from ftstore.kernels.subwords.tables import (
    REPLACEMENT_CHARACTER,
    ChartView,
    StepView,
    SubwordsView,
    charted,
    read_charted,
    read_scalar,
    stripped,
)
from ftstore.kernels.table.rows import Work

MAP_STEP = declare(cython.const[cython.int], 0)
CHARSMAP_STEP = declare(cython.const[cython.int], 1)
ORDER_STEP = declare(cython.const[cython.int], 2)
COMPOSE_STEP = declare(cython.const[cython.int], 3)
RUNS_STEP = declare(cython.const[cython.int], 4)
STRIP_STEP = declare(cython.const[cython.int], 5)
REPLACE_STEP = declare(cython.const[cython.int], 6)
PREPEND_STEP = declare(cython.const[cython.int], 7)
ALWAYS_STRAY = declare(cython.const[cython.int], 0xFF)  # no UTF-8 has this byte
# A STRIP_STEP's number has these flags.
STRIP_START = declare(cython.const[cython.int], 1)
STRIP_END = declare(cython.const[cython.int], 2)
LONGEST_REPLACEMENT = declare(cython.const[cython.int], 255)  # bytes, each of which may stand for a character
ITSELF = declare(
    cython.const[cython.int], 255
)  # in a replacement, this byte stands for the character that is replaced
LONGEST_WHOLE_CLUSTER = declare(cython.const[cython.int], 5)  # bytes
# The charts of marks have a character's combining class in their low byte, and a flag above it.
COMBINING_CLASS = declare(cython.const[cython.int], 255)
NO_CLASS = declare(cython.const[cython.int], 256)
JOINS_STARTER = declare(cython.const[cython.int], 256)
MAY_CHANGE = declare(cython.const[cython.int], 256)  # in the chart `settled`


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def append_bytes(out: pointer[Growing], data: p_uchar, size: Py_ssize_t) -> cython.int:
    make_room(out, out.size + size)
    memcpy(out.data + out.size, data, size)
    out.size += size
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def append_kept(out: pointer[Growing], text: Span, start: Py_ssize_t, stop: Py_ssize_t) -> cython.int:
    """The stretch after a replacement. A stray byte there must not complete a character with earlier ones."""
    append_bytes(out, text.data + start, stop - start)
    if 0 < start < stop and is_continuation(text.data[start]):
        out.data[out.size - (stop - start)] = ALWAYS_STRAY
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_quick(step: pointer[StepView], text: Span, at: Py_ssize_t) -> Py_ssize_t:
    """The next place from `at` on where the step may have something to do."""
    quick = step.quick
    while at + 8 <= text.size:
        signs: cython.int = 0
        for k in range(8):
            signs |= quick[text.data[at + k]] - 1  # negative for a byte that is not quick
        if signs < 0:
            break
        at += 8
    while at < text.size and quick[text.data[at]]:
        at += 1
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_character(data: p_uchar, size: Py_ssize_t, to: p_uchar) -> p_uchar:
    """Returns its end. It writes four bytes whatever the size, which saves a loop."""
    for k in range(LONGEST_CHARACTER):
        to[k] = data[min(k, size - 1)]
    return to + size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_replacement(pool: Span, value: uint32_t, original: Span, to: p_uchar) -> p_uchar:
    """Returns its end."""
    offset, size = value >> 8, value & LONGEST_REPLACEMENT
    for i in range(offset, min(offset + size, pool.size)):
        if pool.data[i] == ITSELF:
            to = copy_character(original.data, original.size, to)
        else:
            to[0] = pool.data[i]
            to += 1
    return to


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def substitute_characters(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """A character's number is 0 to keep it, an ASCII code, or its replacement's offset << 8 | size."""
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    quick, chart = step.quick, step.chart
    while at < text.size:
        make_room(out, size + text.size - at + LONGEST_CHARACTER * (LONGEST_REPLACEMENT + 1))
        to = out.data + size - at
        while at < text.size and quick[text.data[at]]:
            to[at] = quick[text.data[at]]
            at += 1
        to, start = to + at, at
        if at < text.size:
            value = read_charted(address(chart), text, address(at))
            if not value:
                to = copy_character(text.data + start, at - start, to)
            elif value < 128:
                to[0] = value
                to += 1
            else:
                to = write_replacement(step.text, value, Span(text.data + start, at - start), to)
                # As in `append_kept`. A step that changes stray bytes leaves none to keep apart.
                if (
                    at < text.size
                    and is_continuation(text.data[at])
                    and not charted(address(chart), REPLACEMENT_CHARACTER)
                ):
                    to[0] = ALWAYS_STRAY
                    to, at = to + 1, at + 1
        size = to - out.data
    out.size = size
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def darts_offset(unit: uint32_t) -> uint32_t:
    """From a unit of a Darts double array to its children."""
    return (unit >> 10) << (unit >> 6 & 8)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_in_charsmap(step: pointer[StepView], text: Span) -> Py_ssize_t:
    """Where the replacement of the shortest key that starts `text` is, or -1. The table is Darts'."""
    at = darts_offset(step.table[0])
    last: uint32_t = step.table_size - 1
    for i in range(text.size):
        at ^= text.data[i]
        unit = step.table[min(at, last)]
        label, is_leaf = unit & 255, unit >> 31
        if label != text.data[i] or is_leaf or text.data[i] == 0:
            break
        at ^= darts_offset(unit)
        has_leaf = unit >> 8 & 1
        if has_leaf:
            return step.table[min(at, last)] & 0x7FFFFFFF
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def append_from_charsmap(step: pointer[StepView], place: Py_ssize_t, out: pointer[Growing]) -> cython.int:
    stop = place
    while stop < step.text.size and step.text.data[stop]:
        stop += 1
    return append_bytes(out, step.text.data + place, stop - place) if stop > place else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cluster_state(state: uint32_t, value: uint32_t) -> uint32_t:
    """The state after a character with this value in the chart. The next joins it if their bits meet."""
    new_bits, staying, rising = value >> 10 & 1023, value >> 20 & 15, value >> 24 & 15
    return new_bits | state & staying | (state & rising) << 1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def map_clusters(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """A grapheme cluster of under six bytes is replaced as a whole, and a longer one by characters."""
    chart = address(step.chart)
    ahead: Py_ssize_t = 0
    start: Py_ssize_t = 0
    kept: Py_ssize_t = 0  # from here to `start`, nothing has changed
    at = declare(Py_ssize_t)
    value = read_charted(chart, text, address(ahead))
    while start < text.size:
        # In a run of plain ASCII, only the last character can have anything joined to it.
        at = skip_quick(step, text, start)
        if at > start + 1:
            start = ahead = at - 1
            value = read_charted(chart, text, address(ahead))
        state: uint32_t = 0
        first = ahead
        while True:
            state = cluster_state(state, value)
            stop = ahead
            value = read_charted(chart, text, address(ahead)) if stop < text.size else 0
            if not value & state:
                break
        at = stop
        place: Py_ssize_t = -1
        if stop - start <= LONGEST_WHOLE_CLUSTER:
            place = find_in_charsmap(step, Span(text.data + start, stop - start))
        several: bint = place < 0 and first < stop
        while start < stop:
            if several:
                at = start
                read_scalar(text, address(at))
                place = find_in_charsmap(step, Span(text.data + start, at - start))
            if place >= 0:
                append_kept(out, text, kept, start)
                append_from_charsmap(step, place, out)
                kept = at
            start = at
    return append_kept(out, text, kept, text.size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_in_order(chart: pointer[ChartView], run: Span, to: p_uchar) -> void:
    """A run of marks, with a pass for each combining class that it has, so that time stays linear."""
    wanted: uint32_t = 0
    while wanted != NO_CLASS:
        following: uint32_t = NO_CLASS
        at: Py_ssize_t = 0
        while at < run.size:
            start = at
            rank = read_charted(chart, run, address(at)) & COMBINING_CLASS
            if rank == wanted:
                memcpy(to, run.data + start, at - start)
                to += at - start
            elif wanted < rank < following:
                following = rank
        wanted = following


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def order_marks(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """Sort each run of marks by combining class."""
    append_bytes(out, text.data, text.size)
    chart = address(step.chart)
    at: Py_ssize_t = 0
    while at < text.size:
        at = skip_quick(step, text, at)
        start = stop = at
        last: uint32_t = 0
        ordered: bint = True
        while at < text.size:
            rank = read_charted(chart, text, address(at)) & COMBINING_CLASS
            if not rank:
                break
            if rank < last:
                ordered = False
            last, stop = rank, at
        if not ordered:
            write_in_order(chart, Span(text.data + start, stop - start), out.data + start)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_composite(step: pointer[StepView], first: uint32_t, second: uint32_t) -> cython.int:
    """The table holds sorted triples of two code points and what they make. 0 if there is none."""
    key: uint64_t = cast(uint64_t, first) << 32 | second
    low: Py_ssize_t = 0
    high: Py_ssize_t = step.table_size // 3
    while low < high:
        middle = (low + high) >> 1
        found: uint64_t = cast(uint64_t, step.table[3 * middle]) << 32 | step.table[3 * middle + 1]
        if found == key:
            return min(step.table[3 * middle + 2], 0x10FFFF)
        if found < key:
            low = middle + 1
        else:
            high = middle
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def compose_marks(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """Canonical composition. The chart says which characters can join a starter."""
    at: Py_ssize_t = 0
    starter: cython.int = -1
    begins: Py_ssize_t = 0  # of the starter, in `out`
    ends: Py_ssize_t = 0
    last: uint32_t = 0
    spelled = declare(uchar[4])
    while at < text.size:
        start = at
        point = read_scalar(text, address(at))
        value = charted(address(step.chart), point)
        is_unblocked: bint = starter >= 0 and (out.size == ends or last < value & COMBINING_CLASS)
        joined = find_composite(step, starter, point) if value & JOINS_STARTER and is_unblocked else 0
        if joined:
            size = write_point(joined, spelled)
            make_room(out, out.size + LONGEST_CHARACTER)
            memmove(out.data + begins + size, out.data + ends, out.size - ends)
            memcpy(out.data + begins, spelled, size)
            out.size += begins + size - ends
            starter, ends = joined, begins + size
            continue
        last = value & COMBINING_CLASS
        if not last:
            starter = point
            begins, ends = out.size, out.size + at - start
        append_bytes(out, text.data + start, at - start)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def replace_runs(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """Replace each run of at least `number` charted characters."""
    at: Py_ssize_t = 0
    kept: Py_ssize_t = 0
    while at < text.size:
        at = skip_quick(step, text, at)
        start = stop = at
        count: Py_ssize_t = 0
        while at < text.size and read_charted(address(step.chart), text, address(at)):
            count, stop = count + 1, at
        if count and count >= step.number:
            append_kept(out, text, kept, start)
            append_bytes(out, step.text.data, step.text.size)
            kept = stop
    return append_kept(out, text, kept, text.size)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def replace_string(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """The step's text is the pattern, of `number` bytes, and then its replacement."""
    at: Py_ssize_t = 0
    kept: Py_ssize_t = 0
    while at + step.number <= text.size:
        if text.data[at] == step.text.data[0] and memcmp(text.data + at, step.text.data, step.number) == 0:
            append_kept(out, text, kept, at)
            append_bytes(out, step.text.data + step.number, step.text.size - step.number)
            kept = at = at + step.number
        else:
            at += 1
    return append_kept(out, text, kept, text.size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_ascii(text: Span) -> bint:
    bits: uchar = 0
    for i in range(text.size):
        bits |= text.data[i]
    return bits < 128


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_settled(chart: pointer[ChartView], text: Span) -> bint:
    """Unicode's quick check for NFC: no character may change, and the marks are in order."""
    if is_ascii(text):
        return True
    at: Py_ssize_t = 0
    last: uint32_t = 0
    while at < text.size:
        value = read_charted(chart, text, address(at))
        if value and (value & MAY_CHANGE or value < last):
            return False
        last = value
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def write_step(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """For every kind of step but STRIP_STEP, which needs no copy."""
    out.size = 0
    if step.kind == MAP_STEP:
        return substitute_characters(step, text, out)
    if step.kind == CHARSMAP_STEP:
        return map_clusters(step, text, out)
    if step.kind == ORDER_STEP:
        return order_marks(step, text, out)
    if step.kind == COMPOSE_STEP:
        return compose_marks(step, text, out)
    if step.kind == RUNS_STEP:
        return replace_runs(step, text, out)
    if step.kind == REPLACE_STEP:
        return replace_string(step, text, out)
    append_bytes(out, step.text.data, step.text.size)
    return append_bytes(out, text.data, text.size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def copy_into(buffer: pointer[Growing], text: pointer[Span]) -> cython.int:
    buffer.size = 0
    append_bytes(buffer, text.data, text.size)
    text.data = buffer.data
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def run_steps(
    view: pointer[SubwordsView], text: pointer[Span], buffers: pointer[Growing], work: pointer[Work]
) -> cython.int:
    """Normalise `text`, which then lies in one of the two `buffers`."""
    if view.settled.values != cython.NULL and is_settled(address(view.settled), text[0]):
        work.shortcuts |= BY_SETTLED_TEXT
        return copy_into(buffers, text)
    copies: Py_ssize_t = 0
    known_ascii: bint = False
    for number in range(view.step_count):
        step = view.steps + number
        if not text.size:
            break
        if step.skips_ascii and (known_ascii or is_ascii(text[0])):
            known_ascii = True
            work.shortcuts |= BY_SKIPPED_STEP
        elif step.kind == STRIP_STEP:
            text[0] = stripped(
                address(step.chart), text[0], step.number & STRIP_START, step.number & STRIP_END
            )
        else:
            out = buffers + copies % 2
            write_step(step, text[0], out)
            text[0] = Span(out.data, out.size)
            copies += 1
            known_ascii = False
    if not copies:
        copy_into(buffers, text)
    return 0
