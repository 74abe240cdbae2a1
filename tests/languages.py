"""Made-up languages that name the same things, each with its vectors in a space of its own."""

import numpy as np

import ftstore
from ftstore.format import assemble, writer
from ftstore.format.contents import Contents

THINGS = 400
MEANINGS = np.random.default_rng(0).standard_normal((THINGS, 24))
SYLLABLES = {
    "en": "th sh ee oo",
    "de": "ch ei un ä",
    "fr": "ou ai qu é",
    "nl": "ij aa ui zz",
    "ru": "да но ли же",
}
SYLLABLES["el"] = "αλ φι το μυ"


def word(language, thing):
    """A fifth of the things have names, which are spelt alike everywhere."""
    syllables = ["x", "y", "w", "k"] if thing % 5 == 4 else SYLLABLES[language].split()
    return "".join(syllables[thing >> shift & 3] for shift in range(0, 10, 2))


def words(language):
    return [word(language, thing) for thing in range(THINGS)]


def vectors(language, dim=24, seed=0):
    rng = np.random.default_rng([seed, *language.encode()])
    axes = np.linalg.qr(rng.standard_normal((32, 32)))[0][:24, :dim] * rng.uniform(0.5, 1.5, dim)
    return ((MEANINGS + 0.15 * rng.standard_normal(MEANINGS.shape)) @ axes + 0.3).astype(np.float32)


def model_file(folder, language, dim=24, seed=0, spelt=None):
    path = folder / f"{language}-{dim}-{seed}.fts"
    ftstore.build((spelt or words(language), vectors(language, dim, seed)), path, codec="float32")
    return path


def lid_file(path, spelt=None):
    """Each lower-case word votes for its language. A text with none of them is taken for French."""
    spelt = spelt or {language: words(language) for language in SYLLABLES}
    votes = {"</s>": 0.1 * np.array([language == "fr" for language in spelt])}
    for row, listed in zip(np.eye(len(spelt)), spelt.values(), strict=True):
        for each in listed:
            votes[each.lower()] = votes.get(each.lower(), 0) + 12 * row
    output = assemble.dense_table(np.eye(len(spelt), dtype=np.float32))
    labels = assemble.pack(f"__label__{language}" for language in spelt)
    classifier = assemble.classifier(labels, np.ones(len(spelt), np.int64), output, "softmax", 1)
    table = assemble.dense_table(np.array(list(votes.values()), np.float32))
    writer.write(
        Contents(len(spelt), assemble.vocabulary(assemble.pack(votes))[0], table, classifier=classifier), path
    )
    return path


def sentences(language, count=60, seed=1):
    """Sentence n says the same in every language, with none of the shared names."""
    things = np.random.default_rng(seed).choice([n for n in range(THINGS) if n % 5 != 4], (count, 5))
    return [" ".join(word(language, thing) for thing in row) for row in things.tolist()]


def dictionary(language, to="en", step=2):
    return list(zip(words(language), words(to), strict=True))[::step]


def make_store(folder, languages=("en", "de", "fr"), aligned=("de", "fr")):
    store = ftstore.Store(folder / "store")
    with store.transaction() as changes:
        changes.add("lid", lid_file(folder / "lid.fts"))
        for language in languages:
            changes.add(language, model_file(folder, language))
        for language in aligned:
            changes.align(language, to="en")
    return store


def found(store, language, other="en"):
    """The share of sentences whose translation ranks first."""
    cosines = store.embed(sentences(language), language) @ store.embed(sentences(other), other).T
    return np.mean(cosines.argmax(axis=1) == np.arange(len(cosines)))


def replace_leaving_maps(store, name, path):
    """As release 0.2 replaced a model, which left its maps stale."""

    def rename(catalog):
        catalog.put(catalog.entry("staged")._replace(name=name))
        catalog.delete("staged")

    store.add("staged", path)
    store._connection.write(rename)
