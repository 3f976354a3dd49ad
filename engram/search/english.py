"""What search knows of English: filler words and stems.

SQLite's Porter stemmer is out of reach of the ranking and the snippets, which run in Python, and it keeps
`deploy` from `deployment` and `wrote` from `write`.
"""

NEGATIONS = frozenset(
    """no not nor cannot can't don't doesn't didn't won't wouldn't shouldn't couldn't mustn't isn't aren't
    wasn't weren't hasn't haven't hadn't""".split()  # noqa: SIM905
)

FILLER = NEGATIONS | frozenset(
    """a an the this that these those some any each such other another both either own same
    i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers
    herself it its itself they them their theirs themselves someone anyone something anything thing things
    what which who whom whose when where why how whether
    am is are was were be been being do does did doing done have has had having
    can could may might must shall should will would let
    about as at by for from in into of on onto to with within during through over up out off than
    and but or if so then because while also just very too really quite there here again ever now
    many much more most all please thanks thank hello hi hey ok okay yes""".split()  # noqa: SIM905
)

# The first word of each pair is filler there, though not elsewhere.
FILLER_PAIRS = frozenset((word, "of") for word in ("kind", "kinds", "sort", "sorts"))

# Words that a question is framed with more often than it is about. In a small store they look rare.
WEAK_WORDS = """use get make go take give put keep need want like try know think tell say mention describe
    show happen work way type long often likely usually currently recently"""

# Forms that are as often another word (left, bit, ground, rose) are not listed.
_IRREGULAR = """become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought
    catch:caught child:children choose:chose,chosen come:came deal:dealt dig:dug draw:drew,drawn
    drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought
    find:found fly:flew,flown foot:feet forbid:forbade,forbidden forget:forgot,forgotten freeze:froze,frozen
    get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden
    hold:held index:indices keep:kept know:knew,known lead:led learn:learnt lend:lent life:lives lose:lost
    make:made man:men mean:meant meet:met mouse:mice override:overrode,overridden
    overwrite:overwrote,overwritten pay:paid person:people rebuild:rebuilt rewrite:rewrote,rewritten
    ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shoot:shot show:shown
    sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen
    stick:stuck swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written"""
_BASE_FORMS = {
    form: base for base, _, forms in (entry.partition(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}

# Ending, what replaces it, and how many letters must stay in front. The first that fits is taken.
_DERIVATIONS = (
    ("ification", "ify", 3),
    ("ization", "", 4),
    ("isation", "", 4),
    ("uration", "", 6),
    ("ation", "", 4),
    ("ator", "", 4),
    ("ate", "", 4),
    ("ize", "", 4),
    ("ise", "", 5),
    ("ssion", "ss", 3),
    ("tion", "t", 4),
    ("ment", "", 5),
    ("ness", "", 3),
    ("ship", "", 5),
    ("ful", "", 4),
    ("ability", "", 4),
    ("able", "", 4),
    ("ity", "", 5),
    ("ance", "", 5),
    ("ence", "", 5),
    ("ency", "", 5),
    ("ent", "", 5),
    ("ive", "", 5),
    ("ous", "", 5),
    ("ure", "", 6),
    ("al", "", 5),
    ("er", "", 5),
    ("ly", "", 4),
)
_ENDINGS = tuple(ending for ending, _, _ in _DERIVATIONS)
_VOWELS = frozenset("aeiouy")


def stem(word: str) -> str:
    """The form that a lower-case word shares with its relatives. It need not be a word itself."""
    word = _BASE_FORMS.get(word, word)
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return word
    word = _underived(_underived(_uninflected(_singular(word))))
    if word.endswith("e") and len(word) > 3 and not _is_short(word[:-1]):
        word = word[:-1]
    if len(word) > 4 and word[-1] == word[-2] and word[-1] != "s":
        word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") and word[-2] not in _VOWELS else word


def initial(word: str) -> str:
    """The first letter of its stem."""
    return _BASE_FORMS.get(word, word)[0]


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")) and word != "news":
        return word[:-1]
    return word


def _uninflected(word: str) -> str:
    if word.endswith("ied") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("eed"):
        return word
    root = word.removesuffix("ing") if word.endswith("ing") else word.removesuffix("ed")
    if root == word or _VOWELS.isdisjoint(root) or len(root) < 2:
        return word
    if len(root) > 3 and root[-1] == root[-2] and root[-1] not in "aeiouflsz":
        return root[:-1]
    return root + "e" if _is_short(root) or root.endswith(("at", "iz", "is", "bl", "iv", "nc", "ur")) else root


def _underived(word: str) -> str:
    if word.endswith(_ENDINGS):
        for ending, replacement, least in _DERIVATIONS:
            if word.endswith(ending) and len(word) - len(ending) >= least:
                return word[: -len(ending)] + replacement
    return word


def _is_short(root: str) -> bool:
    """One syllable ending in a vowel and a consonant, where a final `e` tells `plane` from `plan`."""
    return root[-1] not in "aeiouwxy" and root[-2] in _VOWELS and _VOWELS.isdisjoint(root[:-2])
