"""A token model's normaliser: a few kinds of pass, driven by what the builder learned of the original."""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_uchar, pointer, uchar
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, memmove

from ftstore.kernels.base.characters import write_point
from ftstore.kernels.base.spans import Span, is_continuation
from ftstore.kernels.subwords.tables import (
    ChartView,
    Growing,
    StepView,
    SubwordsView,
    charted,
    make_room,
    read_charted,
    read_scalar,
    stripped,
)

MAP_STEP = declare(cython.const[cython.int], 0)
CHARSMAP_STEP = declare(cython.const[cython.int], 1)
ORDER_STEP = declare(cython.const[cython.int], 2)
COMPOSE_STEP = declare(cython.const[cython.int], 3)
RUNS_STEP = declare(cython.const[cython.int], 4)
STRIP_STEP = declare(cython.const[cython.int], 5)
REPLACE_STEP = declare(cython.const[cython.int], 6)
PREPEND_STEP = declare(cython.const[cython.int], 7)
ALWAYS_STRAY = declare(cython.const[cython.int], 0xFF)  # no UTF-8 has this byte
MAY_CHANGE = declare(cython.const[cython.int], 256)  # in the chart `settled`, above the combining class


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
@cython.inline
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
            signs |= quick[text.data[at + k]] - 1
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
    for k in range(4):
        to[k] = data[min(k, size - 1)]
    return to + size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def substitute_characters(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """A character's number is 0 to keep it, an ASCII code, or its replacement's offset << 8 | size."""
    at: Py_ssize_t = 0
    size: Py_ssize_t = 0
    quick, chart, pool = step.quick, step.chart, step.text
    while at < text.size:
        make_room(out, size + text.size - at + 4 * 256)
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
                for i in range(value >> 8, min((value >> 8) + (value & 255), pool.size)):
                    to[0] = pool.data[i]
                    # In a replacement, the byte 255 stands for the character itself.
                    to = to + 1 if to[0] != 255 else copy_character(text.data + start, at - start, to)
                # As in `append_kept`. A step that changes stray bytes leaves none to keep apart.
                if at < text.size and is_continuation(text.data[at]) and not charted(address(chart), 0xFFFD):
                    to[0] = ALWAYS_STRAY
                    to, at = to + 1, at + 1
        size = to - out.data
    out.size = size
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def find_in_charsmap(step: pointer[StepView], text: Span) -> Py_ssize_t:
    """Where the replacement of the shortest key that starts `text` is, or -1. The table is Darts'."""
    unit = step.table[0]
    at: uint32_t = (unit >> 10) << (unit >> 6 & 8)
    last: uint32_t = step.table_size - 1
    for i in range(text.size):
        at ^= text.data[i]
        unit = step.table[min(at, last)]
        if unit & 255 != text.data[i] or unit >> 31 or text.data[i] == 0:
            break
        at ^= (unit >> 10) << (unit >> 6 & 8)
        if unit & 256:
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
@cython.nogil
@cython.exceptval(-1, check=False)
def map_clusters(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """A grapheme cluster of under six bytes is replaced as a whole, and a longer one by characters.

    The chart drives the search for a cluster's end. A character joins it if its low ten bits meet
    the state; the next ten are set in the state, and two fours say which bits stay and which move up.
    """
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
            state = value >> 10 & 1023 | state & value >> 20 & 15 | (state & value >> 24 & 15) << 1
            stop = ahead
            value = read_charted(chart, text, address(ahead)) if stop < text.size else 0
            if not value & state:
                break
        at = stop
        place = find_in_charsmap(step, Span(text.data + start, stop - start)) if stop - start < 6 else -1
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
@cython.nogil
@cython.exceptval(-1, check=False)
def order_marks(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """Sort each run of marks by combining class: a pass for each class, so that time stays linear."""
    append_bytes(out, text.data, text.size)
    chart = address(step.chart)
    at: Py_ssize_t = 0
    while at < text.size:
        at = skip_quick(step, text, at)
        start = stop = at
        last: uint32_t = 0
        ordered: bint = True
        while at < text.size:
            rank = read_charted(chart, text, address(at)) & 255
            if not rank:
                break
            ordered, last, stop = ordered and rank >= last, rank, at
        run, to = Span(text.data + start, stop - start), out.data + start
        wanted: uint32_t = 256 if ordered else 0
        while wanted < 256:
            following: uint32_t = 256
            k: Py_ssize_t = 0
            while k < run.size:
                mark = k
                rank = read_charted(chart, run, address(k)) & 255
                if rank == wanted:
                    memcpy(to, run.data + mark, k - mark)
                    to += k - mark
                elif wanted < rank < following:
                    following = rank
            wanted = following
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
        low, high = (middle + 1, high) if found < key else (low, middle)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def compose_marks(step: pointer[StepView], text: Span, out: pointer[Growing]) -> cython.int:
    """Canonical composition. The chart has the combining class, and 256 for what can join a starter."""
    at: Py_ssize_t = 0
    starter: cython.int = -1
    begins: Py_ssize_t = 0
    ends: Py_ssize_t = 0
    last: uint32_t = 0
    spelled = declare(uchar[4])
    while at < text.size:
        start = at
        point = read_scalar(text, address(at))
        value = charted(address(step.chart), point)
        reaches: bint = value & 256 and starter >= 0 and (out.size == ends or last < value & 255)
        joined = find_composite(step, starter, point) if reaches else 0
        if joined:
            size = write_point(joined, spelled)
            make_room(out, out.size + 4)
            memmove(out.data + begins + size, out.data + ends, out.size - ends)
            memcpy(out.data + begins, spelled, size)
            out.size, ends, starter = out.size + begins + size - ends, begins + size, joined
            continue
        last = value & 255
        if not last:
            starter, begins, ends = point, out.size, out.size + at - start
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
@cython.nogil
@cython.exceptval(-1, check=False)
def run_steps(view: pointer[SubwordsView], result: pointer[Span], buffers: pointer[Growing]) -> cython.int:
    """Normalise `result`, which then lies in one of the two `buffers`."""
    text, turn = result[0], 0
    plain: bint = False  # known to be ASCII
    written: bint = False
    settled: bint = view.settled.values != cython.NULL and is_settled(address(view.settled), text)
    for number in range(view.step_count):
        if settled:
            break
        step, out = view.steps + number, buffers + turn
        if step.skips_ascii and not plain:
            plain = is_ascii(text)
        if not text.size or (step.skips_ascii and plain):
            continue
        if step.kind == STRIP_STEP:
            text = stripped(address(step.chart), text, step.number & 1, step.number & 2)
            continue
        out.size = 0
        if step.kind == MAP_STEP:
            substitute_characters(step, text, out)
        elif step.kind == CHARSMAP_STEP:
            map_clusters(step, text, out)
        elif step.kind == ORDER_STEP:
            order_marks(step, text, out)
        elif step.kind == COMPOSE_STEP:
            compose_marks(step, text, out)
        elif step.kind == RUNS_STEP:
            replace_runs(step, text, out)
        elif step.kind == REPLACE_STEP:
            replace_string(step, text, out)
        else:
            append_bytes(out, step.text.data, step.text.size)
            append_bytes(out, text.data, text.size)
        text, turn, plain, written = Span(out.data, out.size), 1 - turn, False, True
    if not written:
        buffers.size = 0
        append_bytes(buffers, text.data, text.size)
        text.data = buffers.data
    result[0] = text
    return 0
