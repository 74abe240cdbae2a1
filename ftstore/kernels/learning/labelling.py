"""Training a classifier, a text at a time. A text's features are found as `classify/features.py` finds them.

Tokens and buckets are numbered together as features, the tokens first.
"""

import cython
from cython import Py_ssize_t, address, bint, cast, declare, p_float, p_uchar, pointer, void
from cython.cimports.ftstore.kernels.base.hints import prefetch
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.string import memcpy

from ftstore.kernels.base.arith import add_floats, clear, dot, multiply
from ftstore.kernels.base.spans import hash_word
from ftstore.kernels.table.buckets import Chain, NgramsView, Queue, enqueue_ngrams, enqueue_word_ngrams
from ftstore.kernels.table.rows import Work, fetch_bytes
from ftstore.kernels.table.words import VocabularyView, word_at

# Text t has the tokens from `token_ends[t]` to `token_ends[t + 1]`, and its labels likewise.
Lessons = cython.struct(
    spellings=VocabularyView,
    hashes=pointer[uint32_t],  # of the spellings
    ngrams=NgramsView,
    word_ngrams=cython.int,
    tokens=pointer[uint32_t],
    token_ends=pointer[int64_t],
    labels=pointer[int32_t],
    label_ends=pointer[int64_t],
)
Pupil = cython.struct(
    places=pointer[int32_t],  # each feature's row, or -1
    rows=p_float,
    width=Py_ssize_t,  # scores in a row. The two lanes that are named below follow them
    stride=Py_ssize_t,  # a multiple of NARROW_STRIDE
    label_count=Py_ssize_t,
    label_weights=p_float,
    is_coded=bint,  # there are fewer scores than labels
    codes=p_float,  # (labels, stride): if so, a label's score is the product of its code with the row
    base=cython.float,  # every score before any training
)
# Always 1 between texts, which lets the output matrix add a bias. Within a text it counts the row's repeats.
UNIT_LANE = declare(cython.const[cython.int], 0)
PACE_LANE = declare(cython.const[cython.int], 1)  # how far the row moves, beside the text's other rows
NARROW_STRIDE = declare(cython.const[cython.int], 4)
# One thread's memory.
Desk = cython.struct(
    features=pointer[int32_t],  # MOST_FEATURES
    summed=p_float,  # (stride,)
    move=p_float,  # (stride,)
    errors=p_float,  # (labels,)
)
MOST_FEATURES = declare(cython.const[cython.int], 1 << 19)  # the rest of a longer text is not learnt from
TEXT_ROWS_AHEAD = declare(cython.const[cython.int], 6)
FETCHED_ROW_BYTES = declare(cython.const[cython.int], 512)  # the processor follows on by itself
FETCHED_TEXT_BYTES = declare(cython.const[cython.int], 192)
NEGLIGIBLE_ERROR = declare(cython.const[cython.float], 0.005)
MOST_COUNT = declare(cython.const[uint32_t], 0xFFFFFFFF)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def hash_spellings(lessons: pointer[Lessons]) -> void:
    work = declare(Work)
    for token in range(lessons.spellings.size):
        lessons.hashes[token] = hash_word(word_at(address(lessons.spellings), token, address(work)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def take_queued(
    lessons: pointer[Lessons], queue: pointer[Queue], features: pointer[int32_t], size: Py_ssize_t
) -> Py_ssize_t:
    taken, queue.size = min(queue.size, MOST_FEATURES - size), 0
    for i in range(taken):
        features[size + i] = lessons.spellings.size + queue.buckets[i]
    return size + taken


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def list_features(lessons: pointer[Lessons], text: Py_ssize_t, features: pointer[int32_t]) -> Py_ssize_t:
    """Returns how many there are."""
    work, queue, chain = declare(Work), declare(Queue), declare(Chain)
    queue.size, chain.size, chain.longest = 0, 0, lessons.word_ngrams - 1
    ngrams = address(lessons.ngrams)
    size: Py_ssize_t = 0
    for at in range(lessons.token_ends[text], lessons.token_ends[text + 1]):
        if size == MOST_FEATURES:
            break
        features[size] = lessons.tokens[at]
        size += 1
        enqueue_word_ngrams(ngrams, address(chain), lessons.hashes[lessons.tokens[at]], address(queue))
        size = take_queued(lessons, address(queue), features, size)
        if ngrams.maxn:
            token = word_at(address(lessons.spellings), lessons.tokens[at], address(work))
            resume: Py_ssize_t = 0
            while resume >= 0 and size < MOST_FEATURES:
                resume = enqueue_ngrams(ngrams, token, resume, address(queue))
                size = take_queued(lessons, address(queue), features, size)
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_features(
    lessons: pointer[Lessons], text: Py_ssize_t, features: pointer[int32_t], counts: pointer[uint32_t]
) -> void:
    size = list_features(lessons, text, features)
    for i in range(size):
        prefetch(counts + features[i])
    for i in range(size):
        if counts[features[i]] < MOST_COUNT:
            counts[features[i]] += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def features_to_rows(pupil: pointer[Pupil], features: pointer[int32_t], size: Py_ssize_t) -> Py_ssize_t:
    """In place. Returns how many have a row. Each loop starts the cache misses of the next."""
    for i in range(size):
        prefetch(pupil.places + features[i])
    found: Py_ssize_t = 0
    for i in range(size):
        row = features[found] = pupil.places[features[i]]
        prefetch(pupil.rows + max(row, 0) * pupil.stride)
        found += row >= 0  # without a branch, which would often be mispredicted
    return found


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def sum_text_rows(pupil: pointer[Pupil], rows: pointer[int32_t], size: Py_ssize_t, summed: p_float) -> void:
    stride = pupil.stride
    if stride == NARROW_STRIDE:  # two labels, whose sum stays in one register
        four = declare(cython.float[4])
        clear(four, NARROW_STRIDE)
        for i in range(size):
            for lane in range(NARROW_STRIDE):
                four[lane] += pupil.rows[rows[i] * stride + lane]
        memcpy(summed, four, cython.sizeof(four))
        return
    clear(summed, stride)
    row_bytes: Py_ssize_t = stride * cython.sizeof(cython.float)
    for i in range(size):
        ahead = pupil.rows + rows[min(i + TEXT_ROWS_AHEAD, size - 1)] * stride
        fetch_bytes(cast(p_uchar, ahead), min(row_bytes, FETCHED_ROW_BYTES))
        add_floats(summed, pupil.rows + rows[i] * stride, 1, stride)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_errors(pupil: pointer[Pupil], labels: pointer[int32_t], count: Py_ssize_t, scores: p_float) -> void:
    """Replace each label's score by how far it should rise: the squared hinge, against all other labels."""
    one: cython.float = 1
    zero: cython.float = 0
    # A true label's score should be over 1, and any other's under -1. Mirrored, the two are one case.
    for label in range(pupil.label_count):
        scores[label] += pupil.base
    for i in range(count):
        scores[labels[i]] *= -1
    for label in range(pupil.label_count):
        scores[label] = min(zero, -one - scores[label])
    for i in range(count):
        scores[labels[i]] *= -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_move(pupil: pointer[Pupil], errors: p_float, move: p_float) -> bint:
    """How the text's sum should change. False if it is right as it is."""
    if dot(errors, errors, pupil.label_count) < NEGLIGIBLE_ERROR * NEGLIGIBLE_ERROR:
        return False
    clear(move, pupil.stride)
    if not pupil.is_coded:
        memcpy(move, errors, pupil.label_count * cython.sizeof(cython.float))
        return True
    for label in range(pupil.label_count):
        if errors[label] != 0:
            add_floats(move, pupil.codes + label * pupil.stride, errors[label], pupil.stride)
    # Codes overlap, so many errors may add up to a move that overshoots.
    wanted, made = dot(errors, errors, pupil.label_count), dot(move, move, pupil.stride)
    if made > wanted:
        multiply(move, wanted / made, pupil.stride)
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move_text_rows(
    pupil: pointer[Pupil],
    rows: pointer[int32_t],
    size: Py_ssize_t,
    move: p_float,
    share: cython.float,
    stride: Py_ssize_t,
) -> void:
    """Change the rows' sum by just `share` of `move`, however long or repetitive the text is."""
    lanes = pupil.rows + pupil.width
    effect: cython.float = 0
    for i in range(size):
        own = lanes + rows[i] * stride
        effect += own[PACE_LANE] * (2 * own[UNIT_LANE] - 1)  # n repeats add up to n squared
        own[UNIT_LANE] += 1
    share /= effect
    for i in range(size):
        own = lanes + rows[i] * stride
        add_floats(own - pupil.width, move, share * own[PACE_LANE], stride)
        own[UNIT_LANE] = 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def learn_text(
    lessons: pointer[Lessons],
    pupil: pointer[Pupil],
    desk: pointer[Desk],
    text: Py_ssize_t,
    rate: cython.float,
) -> void:
    size = features_to_rows(pupil, desk.features, list_features(lessons, text, desk.features))
    if not size:
        return
    sum_text_rows(pupil, desk.features, size, desk.summed)
    divisor: cython.float = sqrtf(size)
    multiply(desk.summed, 1 / divisor, pupil.stride)
    if pupil.is_coded:
        for label in range(pupil.label_count):
            desk.errors[label] = dot(desk.summed, pupil.codes + label * pupil.stride, pupil.stride)
    else:
        memcpy(desk.errors, desk.summed, pupil.label_count * cython.sizeof(cython.float))
    labels = lessons.labels + lessons.label_ends[text]
    count = lessons.label_ends[text + 1] - lessons.label_ends[text]
    write_errors(pupil, labels, count, desk.errors)
    if write_move(pupil, desk.errors, desk.move):
        weight: cython.float = 0
        for i in range(count):
            weight = max(weight, pupil.label_weights[labels[i]])
        share: cython.float = rate * weight * divisor
        if pupil.stride == NARROW_STRIDE:  # the constant removes the loops over a row
            move_text_rows(pupil, desk.features, size, desk.move, share, NARROW_STRIDE)
        else:
            move_text_rows(pupil, desk.features, size, desk.move, share, pupil.stride)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fetch_texts(lessons: pointer[Lessons], next_text: Py_ssize_t, later_text: Py_ssize_t) -> void:
    """Texts come in a random order, so each would otherwise start with a wait for memory."""
    prefetch(lessons.token_ends + later_text)
    prefetch(lessons.label_ends + later_text)
    prefetch(lessons.labels + lessons.label_ends[next_text])
    fetch_bytes(cast(p_uchar, lessons.tokens + lessons.token_ends[next_text]), FETCHED_TEXT_BYTES)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def learn_texts(
    lessons: pointer[Lessons],
    pupil: pointer[Pupil],
    desk: pointer[Desk],
    texts: pointer[int64_t],
    size: Py_ssize_t,
    rate: cython.float,
) -> void:
    for i in range(size):
        fetch_texts(lessons, texts[min(i + 1, size - 1)], texts[min(i + 2, size - 1)])
        learn_text(lessons, pupil, desk, texts[i], rate)
