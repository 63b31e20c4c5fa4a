"""The language of the synthetic corpus: household commands, rich in words that sound alike."""

import random

_WORDS = """
a AH, a EY, add AE D, and AE N D, and AH N D, at AE T, bad B AE D, bag B AE G, bat B AE T,
bed B EH D, bell B EH L, belt B EH L T, ben B EH N, big B IH G, bill B IH L, black B L AE K,
blue B L UW, boat B OW T, book B UH K, bowl B OW L, box B AA K S, bring B R IH NG, brown B R AW N,
buy B AY, call K AO L, can K AE N, can K AH N, cap K AE P, card K AA R D, cart K AA R T, cat K AE T,
chain CH EY N, chair CH EH R, cheap CH IY P, clean K L IY N, clock K L AA K, coat K OW T,
cold K OW L D, could K UH D, cup K AH P, dan D AE N, dawn D AO N, den D EH N, door D AO R,
eight EY T, eighteen EY T IY N, eighty EY T IY, fan F AE N, fifteen F IH F T IY N,
fifty F IH F T IY, find F AY N D, five F AY V, floor F L AO R, for F AO R, for F ER,
forty F AO R T IY, fourteen F AO R T IY N, from F R AH M, get G EH T, give G IH V, goat G OW T,
gold G OW L D, good G UH D, gray G R EY, green G R IY N, hall HH AO L, hat HH AE T, her HH ER,
hide HH AY D, his HH IH Z, hold HH OW L D, hook HH UH K, house HH AW S, in IH N, is IH Z,
jane JH EY N, jean JH IY N, jill JH IH L, jim JH IH M, joan JH OW N, john JH AA N, joy JH OY,
june JH UW N, key K IY, kim K IH M, leave L IY V, light L AY T, lock L AA K, map M AE P, mat M AE T,
meet M IY T, minutes M IH N AH T S, move M UW V, my M AY, near N IH R, new N UW, new N Y UW,
nine N AY N, nineteen N AY N T IY N, ninety N AY N T IY, note N OW T, now N AW, old OW L D,
on AA N, on AO N, one W AH N, our AW ER, our AA R, pam P AE M, pan P AE N, pen P EH N, pin P IH N,
please P L IY Z, put P UH T, red R EH D, ring R IH NG, rock R AA K, room R UW M, roy R OY,
sam S AE M, seat S IY T, sell S EH L, send S EH N D, set S EH T, seven S EH V AH N, shed SH EH D,
sheet SH IY T, shelf SH EH L F, ship SH IH P, shop SH AA P, show SH OW, six S IH K S,
sixteen S IH K S T IY N, sixty S IH K S T IY, sock S AA K, soon S UW N, take T EY K, tell T EH L,
ten T EH N, that DH AE T, the DH AH, the DH IY, then DH EH N, thick TH IH K, thin TH IH N,
thirteen TH ER T IY N, thirty TH ER T IY, this DH IH S, three TH R IY, tim T IH M, tin T IH N,
to T UW, to T AH, today T AH D EY, tom T AA M, toy T OY, van V AE N, wait W EY T, wall W AO L,
wet W EH T, where W EH R, white W AY T, with W IH TH, with W IH DH, would W UH D, yard Y AA R D,
you Y UW, your Y AO R, your Y ER
"""

# Capitals name rules. Alternatives are equally likely, and a final ? makes a part optional.
_RULES = {
    "SENTENCE": "OPENING? ORDER TIME? | ORDER and then? ORDER | where is THING | is THING PLACE",
    "OPENING": "please | can you | could you | would you",
    "ORDER": "MOVE THING PLACE | GIVE THING to NAME | GET THING | GET THING SOURCE | GREET NAME"
    " | add NUMBER to NUMBER | wait NUMBER minutes",
    "MOVE": "put | set | leave | move | hide | hold",
    "GIVE": "give | send | sell | show | take | bring",
    "GET": "get | buy | find | clean",
    "GREET": "call | tell | meet | ring",
    "THING": "WHOSE KIND? OBJECT",
    "WHOSE": "the | a | my | your | his | her | our | this | that",
    "KIND": "bad | big | black | blue | brown | cheap | cold | gold | good | gray | green | light"
    " | new | old | red | thick | thin | tin | wet | white",
    "OBJECT": "bag | bat | bell | belt | boat | book | bowl | box | cap | card | cart | cat | chain"
    " | clock | coat | cup | fan | goat | hat | hook | key | lock | map | mat | note | pan | pen"
    " | pin | rock | seat | sheet | ship | sock | toy | van",
    "PLACE": "in the ROOM | on the SURFACE | near the ROOM | near the SURFACE",
    "ROOM": "den | hall | house | room | shed | shop | yard",
    "SURFACE": "bed | chair | door | floor | shelf | wall",
    "SOURCE": "for NAME | from NAME | with NAME",
    "NAME": "ben | bill | dan | dawn | jane | jean | jill | jim | joan | john | joy | june | kim"
    " | pam | roy | sam | tim | tom",
    "TIME": "now | soon | today | at NUMBER",
    "NUMBER": "one | three | five | six | seven | eight | nine | ten | thirteen | fourteen"
    " | fifteen | sixteen | eighteen | nineteen | thirty | forty | fifty | sixty | eighty | ninety",
}

PRONUNCIATIONS: dict[str, list[list[str]]] = {}
for _word, *_phones in map(str.split, _WORDS.split(",")):
    PRONUNCIATIONS.setdefault(_word, []).append(_phones)


def draw_sentence(rng: random.Random, symbol: str = "SENTENCE") -> list[str]:
    """Random words that the rule `symbol` allows."""
    if symbol.endswith("?"):
        return draw_sentence(rng, symbol[:-1]) if rng.random() < 0.5 else []
    if symbol not in _RULES:
        return [symbol]
    parts = rng.choice(_RULES[symbol].split("|")).split()
    return [word for part in parts for word in draw_sentence(rng, part)]
