"""What search knows of English beyond Snowball's stems: filler words and irregular forms."""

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
    catch:caught child:children choose:chose,chosen come:came create:creation deal:dealt dig:dug
    draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought
    find:found fly:flew,flown foot:feet forbid:forbade,forbidden forget:forgot,forgotten freeze:froze,frozen
    get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden
    hold:held index:indices keep:kept know:knew,known lead:led learn:learnt lend:lent life:lives lose:lost
    make:made man:men mean:meant meet:met mouse:mice override:overrode,overridden
    overwrite:overwrote,overwritten pay:paid person:people rebuild:rebuilt rewrite:rewrote,rewritten
    ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shoot:shot show:shown
    sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen
    stick:stuck swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written"""
# Programmers write these for the whole word, in prose and in the names of files.
_SHORTENED = """configuration:config,configs database:db directory:dir,dirs document:doc,docs environment:env
    dependency:dep,deps parameter:param,params argument:arg,args repository:repo,repos"""
_BASE_FORMS: dict[str, str] = {}
for _entry in f"{_IRREGULAR} {_SHORTENED}".split():
    _base, _forms = _entry.split(":")
    _BASE_FORMS.update(dict.fromkeys(_forms.split(","), _base))


def base_form(word: str) -> str:
    """Returns the form of a lower-case word that Snowball stems as it does the word's relatives."""
    if word.endswith(("ification", "ifications")):
        return word[: word.rindex("ication")] + "y"
    return _BASE_FORMS.get(word, word)
